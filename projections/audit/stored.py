"""Checking what the database holds beside the log against what the log implies."""

from collections.abc import Sequence

from sqlalchemy import MetaData, Table, exists, func, literal, select, union_all

from ledger.store.database import AnyRow
from ledger.store.postgres import PostgresStore
from ledger.store.tables import events, idempotency_keys
from projections.audit.faults import Fault
from projections.books.report import Balances, read_balances
from projections.engine.definition import metadata
from projections.engine.reader import Reader
from projections.engine.writer import Run

# The session's own temporary tables, which need no right to write to the ledger.
FRESH = "pg_temp"


async def require_nothing_hidden(run: Run, last: int) -> None:
    """A row with a repeated or negative position would be missed by the chain, and still be read with its stream."""
    ((rows,),) = await run(select(func.count()).where(events.c.position <= last), {})
    if rows != last:
        raise Fault("chain", None, f"The table of events has {rows} rows up to position {last}.")


async def require_stored_answers(run: Run) -> None:
    key = events.c.idempotency_key
    # Counted, because the minimum alone tempts the planner to probe for every event in order.
    forgotten = select(func.min(events.c.position), func.count()).where(
        key.is_not(None), ~exists().where(idempotency_keys.c.key == key)
    )
    ((position, count),) = await run(forgotten, {})
    if count:
        raise Fault("keys", position, "This event's idempotency key is no longer stored, so a retry could act again.")


async def differing_table(run: Run) -> Fault | None:
    """Compares every table with its fresh twin, row for row."""
    for table in metadata.sorted_tables:
        sides = union_all(
            select(table, literal(1).label("side")),
            select(table.to_metadata(MetaData(), schema=FRESH), literal(-1)),
        ).subquery()
        columns = [sides.c[column.name] for column in table.columns]
        surplus = func.sum(sides.c.side).label("surplus")
        order = [sides.c[column.name] for column in table.primary_key]
        odd = select(*columns, surplus).group_by(*columns).having(surplus != 0).order_by(*order, surplus.desc())
        if rows := await run(odd.limit(2), {}):
            detail = f"The table {table.name} is not what the log gives: {_difference(table, rows)}."
            position = rows[0]._asdict().get("position")
            return Fault("projections", position, f"{detail} `onceledger rebuild` makes it again.")
    return None


async def differing_balances(store: PostgresStore, replayed: Balances) -> Fault | None:
    """The report that users read is summed in the database. It must be what we summed ourselves."""
    async with Reader(store).snapshot(at_least=replayed.position) as snapshot:
        reported = await read_balances(snapshot, replayed.position)
    if reported.data != replayed.data:
        return Fault("projections", None, f"The balances reported at {replayed.position} are not those replayed.")
    return None


def _difference(table: Table, rows: Sequence[AnyRow]) -> str:
    first, second = rows[0]._asdict(), rows[-1]._asdict()
    keys = table.primary_key.columns.keys()
    row = "the row with " + ", ".join(f"{name} {first[name]}" for name in keys or table.columns.keys())
    if len(rows) == 2 and all(first[name] == second[name] for name in keys):
        names = (column.name for column in table.columns if first[column.name] != second[column.name])
        return f"{row} has " + "; ".join(f"{name} {first[name]}, not {second[name]}" for name in names)
    return f"{row} {'does not belong' if first['surplus'] > 0 else 'is missing'}"
