"""Finding events in the log."""

from projections.log import actions, index

PROJECTIONS = (index.PROJECTION, actions.PROJECTION)
