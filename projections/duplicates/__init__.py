"""Finding charges that paid for the same thing."""

from projections.projection import Projection

PROJECTIONS: tuple[Projection, ...] = ()
