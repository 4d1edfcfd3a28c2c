"""Refunding an incident's duplicates."""
