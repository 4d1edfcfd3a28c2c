"""The ways in, and the wiring. Private: the public surface is HTTP, the command line and the settings."""
