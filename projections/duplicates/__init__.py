"""Finding charges that paid for the same thing."""

from projections.duplicates import pending, purchases

PROJECTIONS = (purchases.PROJECTION, pending.PROJECTION)
