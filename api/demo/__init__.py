"""`onceledger demo`: the incident, played for real on a throwaway ledger."""
