"""How long work waits before its next try. It never gives up, and keeps within the SQL's `longest_backoff`."""

from random import Random

# Work that ended in an error would most likely do so again at once.
LEASE_AFTER_ERROR_SECONDS = 60


def retry_seconds(tries: int, rng: Random) -> float:
    """After no verdict: under a second at first, and at most a minute."""
    return min(0.6 * 1.6 ** min(tries, 20), 60) * rng.uniform(0.5, 1)


def poll_seconds(tries: int, rng: Random) -> float:
    """In case the webhook never comes: two seconds at first, and at most six hours."""
    return min(2 * 2.0 ** min(tries, 20), 6 * 3600) * rng.uniform(0.75, 1)
