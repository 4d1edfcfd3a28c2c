"""The figures behind `GET /metrics`. They are the whole ledger's, whichever instance is asked."""
