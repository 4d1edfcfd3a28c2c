"""The pause, the flags and the freeze."""
