"""Alembic migrations of the log and its companions."""
