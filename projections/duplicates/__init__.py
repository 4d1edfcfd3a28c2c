"""Finding charges that paid for the same thing."""
