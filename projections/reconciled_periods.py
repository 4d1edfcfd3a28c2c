"""Which periods no complete reconciliation has recorded."""

from datetime import datetime

from sqlalchemy import text

from ledger.store.database import Database

# A run covers nothing after its own start, whatever end it was given.
_UNCOVERED = text("""
    WITH runs AS (
        SELECT r."from" AS since, least(r."to", started_at) AS until, r.adopt
        FROM reconciliations,
            json_to_record(CAST(report AS json)) AS r("from" timestamptz, "to" timestamptz, adopt boolean, status text)
        WHERE r.status <> 'failed' AND (r.adopt OR scheduled) AND r."from" < started_at
    ), origin AS (
        SELECT least((SELECT min(since) FROM runs), (
            SELECT occurred_at FROM events WHERE type IN ('ChargeRequested', 'ChargeRecovered')
            ORDER BY position LIMIT 1
        )) AS since
    )
    SELECT lower(hole), upper(hole) FROM origin, unnest(
        tstzmultirange(tstzrange(least(origin.since, :until), :until))
        - coalesce((SELECT range_agg(tstzrange(since, until)) FROM runs WHERE adopt OR NOT :adopt), '{}')
    ) AS hole ORDER BY 1""")


async def uncovered_periods(database: Database, until: datetime, adopt: bool) -> list[tuple[datetime, datetime]]:
    """Oldest first, since the ledger's own first charge or the earliest time that a recording run covered.

    With `adopt`, a run that left other code's payments out has covered nothing.
    """
    rows = await database.run(_UNCOVERED, {"until": until, "adopt": adopt}, timeout_seconds=60)
    return [(start, end) for start, end in rows]
