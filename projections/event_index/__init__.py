"""Finding events in the log."""
