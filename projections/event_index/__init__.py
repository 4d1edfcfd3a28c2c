"""Finding events in the log."""

from projections.event_index import actions, index

PROJECTIONS = (index.PROJECTION, actions.PROJECTION)
