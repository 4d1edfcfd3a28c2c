"""Backing up and restoring the embedded database."""
