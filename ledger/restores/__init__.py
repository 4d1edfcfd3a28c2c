"""A ledger whose database has gone back in time: finding what it forgot, and carrying over what was undone."""
