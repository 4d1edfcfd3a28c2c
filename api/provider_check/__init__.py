"""`onceledger check-provider`: the real adapter against the configured provider, on a throwaway ledger."""
