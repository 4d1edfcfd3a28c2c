"""The log and its companions in PostgreSQL."""
