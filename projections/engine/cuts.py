"""Cutting the log at a position or a past time. The same cut gives the same figures for ever."""

from datetime import datetime

from sqlalchemy import text

from ledger.domain.refusals import Refusal, invalid
from ledger.store.postgres import PostgresStore, latest_credible_time
from ledger.store.records import Recorded

# `recorded_at` never decreases, so bisecting spares it an index.
BISECT = text("""
    WITH RECURSIVE span(inside, outside) AS (
        SELECT 0::bigint, coalesce(max(position), 0) + 1 FROM events
        UNION ALL
        SELECT CASE WHEN is_inside THEN middle ELSE inside END, CASE WHEN is_inside THEN outside ELSE middle END
        FROM span, LATERAL (SELECT (inside + outside) / 2) m(middle),
            LATERAL (SELECT (SELECT recorded_at <= :as_of FROM events WHERE position = middle)) i(is_inside)
        WHERE outside - inside > 1
    )
    SELECT max(inside) AS inside, max(outside) - 1 AS head FROM span""")

# Waiting for the log's lock lets any append that has already read the clock commit first.
_SETTLED_UNTIL = text("SELECT lock_log(), clock_timestamp()")


async def resolve_cut(store: PostgresStore, at_position: int | None, as_of: datetime | None) -> int | None:
    """The last position inside the cut, or None if no cut was asked for."""
    require_one_cut(at_position, as_of)
    if as_of is not None:
        return await position_as_of(store, as_of)
    if at_position is not None and at_position > (head := await store.head()):
        raise beyond_the_end(head)
    return at_position


def require_one_cut(at_position: int | None, as_of: datetime | None) -> None:
    if at_position is not None and as_of is not None:
        raise invalid("as_of", "cannot be given together with at_position")


def beyond_the_end(head: int) -> Refusal:
    return invalid("at_position", f"lies beyond the end of the log, which is at {head}")


async def position_as_of(store: PostgresStore, as_of: datetime) -> int:
    ((inside, head),) = await store.database.run(BISECT, {"as_of": as_of})
    if inside == head:  # no later event has closed the cut yet
        ((_, now),) = await store.database.run(_SETTLED_UNTIL)
        if as_of >= now:
            raise invalid("as_of", "must lie in the past, or the answer could still change")
        ((inside, _),) = await store.database.run(BISECT, {"as_of": as_of})
    for first_left_out in await store.read_log(inside, 1):
        require_credible_time(first_left_out)
    return int(inside)


def require_credible_time(first_left_out: Recorded) -> None:
    """An event that is stamped in the future may well have come before the cut, and so may all after it."""
    if first_left_out.recorded_at > latest_credible_time():
        raise invalid(
            "as_of",
            f"cannot be placed: a wrong clock stamped the events from position {first_left_out.position} "
            f"{first_left_out.recorded_at:%Y-%m-%d} or later. Cut by position instead",
        )
