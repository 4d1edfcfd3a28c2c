"""Keeping the projections' tables up with the log, and reading them."""
