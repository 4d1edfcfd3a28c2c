"""The journal as a file for an accounting package."""
