"""The guard: a door that speaks Stripe's protocol, with the same ledger behind it."""
