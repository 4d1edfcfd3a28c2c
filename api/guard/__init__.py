"""The guard's port, and its report."""
