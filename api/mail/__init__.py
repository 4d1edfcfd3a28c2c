"""Apologies to customers whose duplicates were refunded."""
