"""Finding events in the log."""

from projections.log.index import PROJECTION

PROJECTIONS = (PROJECTION,)
