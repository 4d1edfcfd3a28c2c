"""Double-entry books."""

from projections.balances.tables import PROJECTION

PROJECTIONS = (PROJECTION,)
