"""Room for connections. Out of file descriptors, a process could not reach its database either."""

import resource

# For the database, mail, webhooks and files.
_SPARE = 128


def allow_connections(wanted: int) -> int:
    """Raises this process's limit as far as is needed and allowed, and returns how many connections fit."""
    allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    possible = wanted + _SPARE if ceiling == resource.RLIM_INFINITY else min(wanted + _SPARE, ceiling)
    if 0 <= allowed < possible:
        resource.setrlimit(resource.RLIMIT_NOFILE, (possible, ceiling))
    return max(1, possible - _SPARE)
