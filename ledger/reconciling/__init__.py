"""Holding the ledger against the provider's records, and making the books follow its balance entries."""
