"""The postings behind a statement's figures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from pydantic import Field
from sqlalchemy import and_, func, literal, or_, select, true, tuple_

from ledger.books.postings import PROVIDER_ACCOUNT, Posting
from ledger.service.views import View
from ledger.store.database import AnyRow
from projections.books.periods import Period
from projections.books.statement import PeriodReport, heading
from projections.books.tables import BLOCK, posting_sums, postings
from projections.books.window import LINE_OF_ACCOUNT, Line, ReportWindow, find_window, line_of
from projections.charges.table import charges
from projections.engine.paging import bad_cursor, cut_page, decode_cursor
from projections.engine.reader import Page, Snapshot

_p, _s = postings.c, posting_sums.c


@dataclass(frozen=True, slots=True)
class PostingFilter:
    """With no line: the period's own postings, and before them its late ones."""

    period: Period
    currency: str | None = None
    line: Line | None = None
    cut: int | None = None


class Place(NamedTuple):
    """A posting's place in a list."""

    occurred_at: datetime
    position: int
    number: int


class PostingView(View):
    position: int = Field(description="The event that made it.")
    occurred_at: datetime
    line: Line
    debit: str
    credit: str
    amount: int
    currency: str
    charge: str | None
    provider_id: str | None
    reference: str | None = Field(description="Its charge's order.")

    @property
    def inflow(self) -> int:
        """What the balance at the provider gains."""
        return self.amount if self.debit == PROVIDER_ACCOUNT else -self.amount


class PostingsPage(PeriodReport, Page[PostingView]):
    line: Line | None
    net: dict[str, int] = Field(
        description="What the postings of all pages add to the provider's account, by currency."
    )


async def list_postings(
    snapshot: Snapshot, wanted: PostingFilter, limit: int, cursor: str | None = None
) -> PostingsPage:
    """The cursor holds the first page's position, so that the pages add up to its totals while charges flow."""
    cut, after = wanted.cut, None
    if cursor:
        cut, *place = decode_cursor(cursor, int, datetime, int, int)
        after = Place(*place)
        if cut > snapshot.position:
            raise bad_cursor()
    window = await find_window(snapshot, wanted.period, cut)
    counted = [
        found
        for found in await window.sums(snapshot, wanted.currency)
        if (line_of(found.group, found.account) == wanted.line if wanted.line else found.group != "earlier")
    ]
    # Looking for postings that do not exist is the slowest way to learn so.
    rows = await read_postings(snapshot, window, wanted.currency, wanted.line, after, limit + 1) if counted else []
    rows, next_cursor = cut_page(rows, limit, lambda row: (window.position, *place_of(row)))
    net: Counter[str] = Counter()
    for found in counted:
        net[found.currency] += found.net
    named = select(charges.c.id, charges.c.reference).where(charges.c.id.in_({row.charge_id for row in rows} - {None}))
    references = {row.id: row.reference for row in await snapshot.rows(named)}
    return PostingsPage(
        data=[_posting_view(window, row, references.get(row.charge_id)) for row in rows],
        net=net,
        next_cursor=next_cursor,
        line=wanted.line,
        **heading(window, wanted.currency, counted),
    )


async def read_postings(
    snapshot: Snapshot, window: ReportWindow, currency: str | None, line: Line | None, after: Place | None, limit: int
) -> Sequence[AnyRow]:
    """Late postings come in the order of the log, and the others in the order in which they happened."""
    start = window.period.start
    query = select(postings).where(_p.position <= window.position, _p.currency == currency if currency else true())
    rows: list[AnyRow] = []
    if line in (None, "late") and start and (after is None or after.occurred_at < start):
        late = query.where(window.is_late(_p.occurred_at, _p.position)).order_by(_p.position, _p.number)
        if after:
            late = late.where(tuple_(_p.position, _p.number) > tuple_(literal(after.position), literal(after.number)))
        rows += await snapshot.rows(late.limit(limit))
        after = None
    if line == "late" or len(rows) == limit:
        return rows

    chosen = window.is_within(_p.occurred_at)
    if line:
        chosen &= _p.account.in_([account for account, its_line in LINE_OF_ACCOUNT.items() if its_line == line])
    if line == "opening":
        chosen = or_(chosen, and_(window.is_earlier(_p.occurred_at), ~window.is_late(_p.occurred_at, _p.position)))
    order = (_p.occurred_at, _p.position, _p.number)
    if after:
        query = query.where(_p.occurred_at >= after.occurred_at, tuple_(*order) > tuple_(*map(literal, after)))
    # A search for more than there is would otherwise walk through everything after the cut, or after the period.
    last_day = select(func.max(_s.day) + timedelta(days=1)).where(_s.block <= window.position // BLOCK)
    if line == "opening":
        last_day = last_day.where(or_(window.is_earlier(_s.day), _s.account == "opening"))
    query = query.where(chosen, _p.occurred_at < last_day.scalar_subquery())
    return [*rows, *await snapshot.rows(query.order_by(*order).limit(limit - len(rows)))]


def place_of(row: AnyRow) -> Place:
    return Place(row.occurred_at, row.position, row.number)


def _posting_view(window: ReportWindow, row: AnyRow, reference: str | None) -> PostingView:
    posting, start = Posting(row.account, row.inflow, row.currency), window.period.start
    group = "within"
    if start and row.occurred_at < start:
        group = "late" if row.position in window.late_positions else "earlier"
    return PostingView(
        position=row.position,
        occurred_at=row.occurred_at,
        line=line_of(group, posting.account),
        debit=posting.debit,
        credit=posting.credit,
        amount=posting.amount,
        currency=posting.currency,
        charge=row.charge_id,
        provider_id=row.provider_id,
        reference=reference,
    )
