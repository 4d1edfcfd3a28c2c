"""A small coffee shop that takes its payments through Onceledger."""
