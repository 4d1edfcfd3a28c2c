"""What went through the guard, and what `enforce` stopped or would have."""

from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import ColumnElement, Text, exists, func, literal_column, select

from ledger.guard.tables import guard_calls, guard_stops
from ledger.service.views import View
from ledger.store.database import Database

MOST_LISTED = 100

OUTCOMES = {
    "forwarded": "Passed on",
    "unguarded": "Passed on, and can move money unguarded",
    "other_account": "Passed on to another account",
    "guarded": "Guarded",
    "reused": "Given the order's unpaid object",
    "replaced": "Replaced the order's unpaid object",
    "repeat": "Stopped: a repeat, given the first",
    "reference_in_use": "Stopped: the order has another payment",
    "reference_refunded": "Stopped: the order was refunded",
    "refund_repeated": "Stopped: an equal refund",
    "reference_required": "Stopped: names no order",
}
# Parameters that describe a try, and not what is bought or who buys it.
_INCIDENTAL = r"^(metadata\[|payment_intent_data\[(metadata|description)\]|description$|(success|cancel)_url$)"
_OF_THE_PURCHASE = r"^(amount|currency|customer|line_items|shipping|receipt_email)"


class GuardRoute(View):
    mode: Literal["watch", "enforce"]
    route: str
    outcome: str = Field(description="In `watch`, what `enforce` would have done.")
    calls: int


class GuardStop(View):
    mode: Literal["watch", "enforce"]
    route: str
    outcome: str
    reference: str
    calls: int
    last_at: datetime
    differs: list[str] = Field(description="The parameters in which it differed from the order's earlier call.")
    is_later: bool = Field(description="It came more than a day after what stood in its way.")
    looks_honest: bool = Field(description="It looks like another purchase under the same id, and not like a retry.")


class VaryingParameter(View):
    name: str
    orders: int


class GuardReport(View):
    since: datetime
    calls: int
    without_reference: int
    unguarded: int = Field(description="Calls that can move money, and that the guard cannot guard.")
    stopped: int = Field(description="Creates and refunds that `enforce` stopped, or would have, as a second one.")
    honest: int = Field(description="Those among them that look like another purchase.")
    routes: list[GuardRoute]
    stops: list[GuardStop] = Field(description=f"At most {MOST_LISTED}: the honest ones first, then the latest.")
    varying: list[VaryingParameter] = Field(description="Candidates for ONCELEDGER_GUARD_IGNORE.")


def in_words(outcome: str) -> str:
    return OUTCOMES.get(outcome, f"Answered with {outcome}")


async def read_report(database: Database, since: datetime) -> GuardReport:
    """Calls are counted by the hour, so it begins at the start of one."""
    since = since.replace(minute=0, second=0, microsecond=0)
    c, s = guard_calls.c, guard_stops.c
    by_route = select(c.mode, c.route, c.outcome, func.sum(c.calls).label("calls")).where(c.hour >= since)
    by_route = by_route.group_by(c.mode, c.route, c.outcome).order_by(c.route, c.outcome, c.mode)

    is_stop = (s.hour >= since) & (s.outcome != "replaced")
    is_honest = (s.outcome != "repeat") & (s.is_later | _any_differs(_OF_THE_PURCHASE, matching=True))
    totals = select(func.sum(s.calls), func.sum(s.calls).filter(is_honest)).where(is_stop)
    listed = select(*(column for column in s if column.name != "hour"), is_honest.label("looks_honest")).where(is_stop)
    listed = listed.order_by(is_honest.desc(), s.last_at.desc(), s.reference).limit(MOST_LISTED)

    only_incidental = (s.hour >= since) & ~s.is_later & ~_any_differs(_INCIDENTAL, matching=False)
    names = select(func.unnest(s.differs).label("name"), s.reference).where(only_incidental).subquery()
    orders = func.count(names.c.reference.distinct()).label("orders")
    varying = select(names.c.name, orders).group_by(names.c.name).order_by(orders.desc(), names.c.name).limit(10)

    async with database.transaction("REPEATABLE READ") as connection:
        routes = [GuardRoute(**row._mapping) for row in await connection.execute(by_route)]
        stopped, honest = (await connection.execute(totals)).one()
        stops = [GuardStop(**row._mapping) for row in await connection.execute(listed)]
        suggested = [VaryingParameter(**row._mapping) for row in await connection.execute(varying)]
    return GuardReport(
        since=since,
        calls=sum(row.calls for row in routes),
        without_reference=sum(row.calls for row in routes if row.outcome == "reference_required"),
        unguarded=sum(row.calls for row in routes if row.outcome == "unguarded"),
        stopped=stopped or 0,
        honest=honest or 0,
        routes=routes,
        stops=stops,
        varying=suggested,
    )


def _any_differs(pattern: str, matching: bool) -> ColumnElement[bool]:
    name = func.unnest(guard_stops.c.differs, type_=Text).column_valued("differing")
    matches = name.regexp_match(pattern)
    return exists(select(literal_column("1")).where(matches if matching else ~matches).correlate(guard_stops))
