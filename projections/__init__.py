"""The read side. Private: the public surface is HTTP, the command line and the settings."""
