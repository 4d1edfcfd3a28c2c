"""The postings that events make."""
