"""Recording the history in an export. It calls no provider, and running it again adds nothing."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from pydantic import Field

from ledger.domain.events import PaymentEvent, charges, refunds
from ledger.domain.evolve import evolve_all
from ledger.domain.observe.adoption import home_stream
from ledger.domain.observe.export_rows import ExportedCharge, observe_exported
from ledger.domain.references import PLACEHOLDERS, is_shared
from ledger.domain.refusals import invalid
from ledger.domain.text import masked, stored_name
from ledger.payments.erasures import erase_latecomers, rows_of_erased_customers
from ledger.payments.names import stored_reference
from ledger.payments.recording import BookedElsewhere, owner_of, try_to_record
from ledger.payments.repository import PaymentRepository
from ledger.service.runner import until_won
from ledger.service.views import View

# A reference's charges are read together by every command on any of them.
MAX_CHARGES_PER_REFERENCE = 1000

_ORDERS_AT_ONCE = 500


class RowOutcome(NamedTuple):
    events: Sequence[PaymentEvent]
    is_unprotected: bool


class ImportedTotal(View):
    currency: str
    charged: int = 0
    refunded: int = 0


class ImportResult(View):
    imported: int = Field(0, description="Charges that the ledger did not have.")
    updated: int = Field(0, description="Charges that it had, and learnt more about.")
    unchanged: int = 0
    unprotected: int = Field(0, description="Charges that it already holds under another reference, or none.")
    totals: list[ImportedTotal] = Field(default_factory=list, description="What the books gain.")

    def count(self, row: RowOutcome) -> None:
        events = row.events
        self.unprotected += row.is_unprotected
        if not events:
            self.unchanged += 1
        elif isinstance(events[0], charges.ChargeOpening):
            self.imported += 1
        else:
            self.updated += 1
        for event in events:
            match event:
                case charges.ChargeImported():
                    self._add_money(event.terms.currency, event.terms.amount, 0)
                case charges.ChargeSucceeded():
                    self._add_money(event.currency, event.amount, 0)
                case refunds.RefundedTotalImported():
                    self._add_money(event.currency, 0, event.amount)

    def _add_money(self, currency: str, charged: int, refunded: int) -> None:
        total = next((total for total in self.totals if total.currency == currency), None)
        if total is None:
            self.totals = sorted([*self.totals, total := ImportedTotal(currency=currency)], key=attrgetter("currency"))
        total.charged += charged
        total.refunded += refunded


async def import_charges(
    log: PaymentRepository,
    actor: str,
    rows: Iterable[ExportedCharge],
    dry_run: bool = False,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> ImportResult:
    """Takes every row before it writes, so that a file which turns out bad imports nothing."""
    orders = _by_order(rows)
    result = ImportResult()
    for start in range(0, len(orders), _ORDERS_AT_ONCE):
        progress(start, len(orders))
        some = orders[start : start + _ORDERS_AT_ONCE]
        erased = await rows_of_erased_customers(log, chain(*some))
        some = [[row._replace(email=None) if row in erased else row for row in order] for order in some]
        for outcome in chain(*await asyncio.gather(*(import_order(log, actor, order, dry_run) for order in some))):
            result.count(outcome)
        if not dry_run:
            late = await rows_of_erased_customers(log, chain(*some))
            await erase_latecomers(log, actor, {await log.payer_token(row.email) for row in late if row.email})
    return result


async def import_order(
    log: PaymentRepository, actor: str, rows: Sequence[ExportedCharge], dry_run: bool = False
) -> list[RowOutcome]:
    """Records the rows of one reference, in one append unless the ledger already has some of them elsewhere."""
    homes: dict[str, list[tuple[ExportedCharge, str | None]]] = defaultdict(list)
    for as_exported in rows:
        row = await _fit_for_the_log(log, as_exported)
        owner = await owner_of(log, row.payment_id, row.id)
        payer = await log.payer_token(row.email) if row.email and not (owner or dry_run) else None
        homes[home_stream(row.observed(), log.ledger_id, owner)].append((row, payer))
    outcomes: list[RowOutcome] = []
    for stream, residents in homes.items():
        with suppress(BookedElsewhere):
            if together := await _try_to_import(log, actor, stream, residents, dry_run):
                outcomes += together
                continue
        for row, payer in residents:
            outcomes += await _import_row(log, actor, stream, row, payer)
    return outcomes


async def _fit_for_the_log(log: PaymentRepository, row: ExportedCharge) -> ExportedCharge:
    """Done here, so that a report on a file, which stores nothing, does not pay for it."""
    return row._replace(
        reference=row.reference and await stored_reference(log.store, row.reference),
        description=row.description and masked(row.description),
        invoice=row.invoice and stored_name(log.ledger_id, row.invoice),
    )


async def _import_row(
    log: PaymentRepository, actor: str, stream: str, row: ExportedCharge, payer: str | None
) -> list[RowOutcome]:
    """Alone, a row can follow its payment to another stream, or merge two records of it."""

    async def try_once() -> list[RowOutcome] | None:
        nonlocal stream, row
        try:
            return await _try_to_import(log, actor, stream, [(row, payer)], dry_run=False)
        except BookedElsewhere as booked:
            stream, row = booked.owner.stream, row._replace(tag=None)
            return None

    return await until_won(try_once)


async def _try_to_import(
    log: PaymentRepository, actor: str, stream: str, rows: Sequence[tuple[ExportedCharge, str | None]], dry_run: bool
) -> list[RowOutcome] | None:
    """Each row comes with its payer's token. None means that another writer came first."""
    before = payment = await log.load(stream)
    outcomes, now = [], log.now()
    for row, payer in rows:
        news = observe_exported(payment, row, payer, log.ledger_id, now)
        payment = evolve_all(payment, news, now)
        is_unprotected = bool(row.reference) and not row.tag and row.reference != payment.charges[0].reference
        outcomes.append(RowOutcome(news, is_unprotected))
    events = [event for outcome in outcomes for event in outcome.events]
    emails = {payer: row.email for row, payer in rows if payer and row.email}
    return outcomes if dry_run or await try_to_record(log, actor, before, events, emails=emails) else None


def _by_order(rows: Iterable[ExportedCharge]) -> list[list[ExportedCharge]]:
    named: dict[str, list[ExportedCharge]] = defaultdict(list)
    for row in sorted(rows, key=attrgetter("created_at")):
        if row.reference in PLACEHOLDERS:
            named[row.id].append(row._replace(reference=None))
        else:
            named[row.reference or row.id].append(row)
    orders = []
    for reference, order in named.items():
        if len(order) <= MAX_CHARGES_PER_REFERENCE:
            orders.append(order)
        elif order[0].reference and is_shared(
            (row.email and row.email.lower() for row in order), (row.fingerprint for row in order)
        ):
            orders += _by_order(row._replace(reference=None) for row in order)
        else:
            message = f"over {MAX_CHARGES_PER_REFERENCE:,} charges share {reference!r}, so it names no one order"
            raise invalid("reference", message)
    return orders
