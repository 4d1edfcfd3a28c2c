"""The PostgreSQL that runs in the data directory when no other is set, and its backups."""
