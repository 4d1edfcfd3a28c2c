"""Exporting the log, proving it, and replaying it. All but the comparison of tables works on a file too."""
