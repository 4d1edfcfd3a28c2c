"""Commands carried out against the log, shared by every way in."""
