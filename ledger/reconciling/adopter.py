"""Recording what the provider's lists show and the log lacks.

Only what is new is ever added, so any number of runs may overlap, with each other and with the workers.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import cast
from weakref import WeakValueDictionary

from ledger.domain.events.books import BalanceEntryRecorded
from ledger.domain.observe.adoption import ObservedPayment, home_stream
from ledger.domain.observe.disputes import observe_disputes
from ledger.domain.observe.following import is_under_way
from ledger.domain.observe.merging import lacks_an_id
from ledger.domain.observe.refunds import observe_refunds
from ledger.domain.payment import Charge, Payment
from ledger.domain.provider_records import EntryReport, ListedPayment, ProviderRecord, entry_stream, ids_to_try
from ledger.domain.provider_states import DisputeReport, PaymentReport, RefundReport
from ledger.payments.recording import owner_of, record_observed
from ledger.payments.repository import PaymentRepository
from ledger.processor.inbox import Adoption
from ledger.processor.run import PaymentRun, ProcessorContext
from ledger.providers.interface import Unknown
from ledger.providers.lists import Sleep, answered
from ledger.store.records import Append, Write


async def locate(log: PaymentRepository, listed: ProviderRecord) -> tuple[Payment, Charge] | None:
    first, second = ids_to_try(listed)
    if stream := await owner_of(log, first, second):
        payment = await log.load(stream)
        if charge := payment.find(first) or payment.find(second):
            return payment, charge
    return None


async def look_up(
    context: ProcessorContext, wait: Sleep, payment_id: str | None, charge_id: str | None
) -> PaymentReport | None:
    """The payment as the provider has it now, if it does."""
    if not payment_id and not charge_id:
        return None
    found = await answered(lambda: context.provider.read_payment(payment_id, charge_id, context.timeout_seconds), wait)
    return found if isinstance(found, PaymentReport) else None


async def booked_entry(log: PaymentRepository, entry_id: str) -> BalanceEntryRecorded | None:
    history = await log.store.read_stream(entry_stream(entry_id))
    return cast(BalanceEntryRecorded, history[0].decode()) if history else None


def is_tagged_ours(report: PaymentReport, log: PaymentRepository) -> bool:
    return report.tag is not None and report.tag.ledger_id == log.ledger_id


class Adopter:
    """Payments that this ledger made are always taken. `adoption` takes those of other code too."""

    def __init__(self, context: ProcessorContext, adoption: Adoption | None, actor: str, wait: Sleep) -> None:
        self._context, self._log = context, context.log
        self._adoption, self._actor, self._wait = adoption, actor, wait
        self.adopts = adoption is not None
        # The ids of whatever was recorded or changed.
        self.news: set[str] = set()
        self._turns = WeakValueDictionary[str, asyncio.Lock]()

    async def take_payment(self, listed: ListedPayment) -> None:
        report, found = listed.report, await locate(self._log, listed)
        ours = is_tagged_ours(report, self._log)
        before = found[1] if found else None
        # An imported charge with our tag is one of ours, booked twice or under another id.
        if not before or before.phase != "succeeded" or (ours and before.is_imported) or lacks_an_id(before, report):
            if before or ours:
                observed = ObservedPayment(report)
            elif self._adoption and (report.state == "succeeded" or is_under_way(report)):
                observed = self._adoption(report)
            else:
                return
            async with self._turn(home_stream(observed, self._log.ledger_id, found[0].stream if found else None)):
                await record_observed(self._log, self._actor, observed)
            found = await locate(self._log, listed)
        if found is None:
            return
        payment, charge = found
        is_news = before is None or before.phase != charge.phase
        if is_news:
            self.news.add(charge.id)
        if charge.phase != "succeeded":
            return
        # Its refunds and disputes may lie outside the period, and without them it would look unreturned.
        untold = is_news and listed.amount_refunded is None

        def lacks_refunds(_: Payment, charge: Charge) -> bool:
            accepted = sum(refund.amount for refund in charge.refunds if refund.phase == "accepted")
            accepted += sum(other.amount for other in charge.non_refunds)
            return untold or listed.amount_refunded not in (None, charge.amount_refunded + accepted)

        def lacks_disputes(_: Payment, charge: Charge) -> bool:
            return untold or (listed.disputed and not charge.disputes)

        await self._look(payment, charge, PaymentRun.read_refunds, lacks_refunds)
        await self._look(payment, charge, PaymentRun.read_disputes, lacks_disputes)

    async def take_refund(self, report: RefundReport) -> None:
        """A listed report may be old by now, so it only prompts a look."""

        def is_news(payment: Payment, charge: Charge) -> bool:
            return bool(observe_refunds(payment, charge.id, [report], self._log.ledger_id, self._log.now()))

        if found := await locate(self._log, report):
            await self._look(*found, PaymentRun.read_refunds, is_news)

    async def take_dispute(self, report: DisputeReport) -> None:
        if found := await locate(self._log, report):
            await self._look(*found, PaymentRun.read_disputes, lambda _, known: bool(observe_disputes(known, [report])))

    async def take_entry(self, report: EntryReport, charge: Charge | None) -> None:
        write = Write(entry_stream(report.entry_id), 0, [report.as_event(charge.id if charge else None)])
        if await self._log.store.append(Append([write], self._actor, self._log.now())) == "appended":
            self.news.add(report.entry_id)

    def _turn(self, stream: str) -> asyncio.Lock:
        """A page may hold a hundred things of one payment, which would all race, and all but one lose each time."""
        return self._turns.setdefault(stream, asyncio.Lock())

    async def _look(
        self,
        payment: Payment,
        charge: Charge,
        look: Callable[[PaymentRun, str], Awaitable[Unknown | None]],
        is_needed: Callable[[Payment, Charge], bool],
    ) -> None:
        if not is_needed(payment, charge):
            return
        has_waited = payment.stream in self._turns
        async with self._turn(payment.stream):
            run = PaymentRun(self._context, await self._log.load(payment.stream) if has_waited else payment)
            before = run.charge(charge.id)
            if has_waited and not is_needed(run.payment, before):
                return
            await answered(lambda: look(run, charge.id), self._wait)
        after = run.charge(charge.id)
        changed = (refund for refund in after.refunds if refund != before.find_refund(refund.id))
        self.news |= {refund.provider_refund_id or refund.id for refund in changed}
        self.news |= {dispute.id for dispute in after.disputes if dispute not in before.disputes}
