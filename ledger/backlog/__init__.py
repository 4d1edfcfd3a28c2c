"""Cancelling charges that wait."""
