"""Mail to the customers whose duplicates were refunded."""
