"""Double-entry books."""

from projections.books.tables import PROJECTION

PROJECTIONS = (PROJECTION,)
