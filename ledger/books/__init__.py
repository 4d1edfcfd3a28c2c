"""The postings that events make, and what bookkeepers decide."""
