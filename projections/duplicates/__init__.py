"""Finding charges that paid for the same thing."""

from projections.duplicates.purchases import PROJECTION

PROJECTIONS = (PROJECTION,)
