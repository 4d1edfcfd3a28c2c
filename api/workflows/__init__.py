"""Commands that first read a report."""
