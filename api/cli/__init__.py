"""The `onceledger` command."""
