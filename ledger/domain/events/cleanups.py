"""Cleaning up after an incident."""
