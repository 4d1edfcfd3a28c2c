"""Choosing what a cleanup refunds, and reading how cleanups stand. They need no tables of their own."""
