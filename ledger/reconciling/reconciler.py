"""Going through the provider's lists and the log, and saying of each thing whether the two agree."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TypeVar

from ledger.domain.observe.adoption import own_tag
from ledger.domain.observe.disputes import exported_dispute_id
from ledger.domain.observe.refunds import is_refund_of
from ledger.domain.payment import Charge
from ledger.domain.provider_records import EntryReport, ListedPayment, ProviderRecord, payment_ids, source_of
from ledger.domain.provider_states import DisputeReport, PaymentReport, RefundReport
from ledger.payments.recording import owner_of
from ledger.processor.inbox import Adoption, adoption_by_metadata
from ledger.processor.run import ProcessorContext
from ledger.providers.lists import RecordSource, Sleep, answered, no_wait
from ledger.reconciling import rules
from ledger.reconciling.adopter import Adopter, booked_entry, is_tagged_ours, locate, look_up
from ledger.reconciling.period import PeriodCheck
from ledger.reconciling.rules import DIFFERENCES, Finding, Findings, Job, Together
from ledger.reconciling.sources import Sources

Item = TypeVar("Item")

_PAGE = 100


async def one_by_one(jobs: Sequence[Job]) -> Findings:
    return [finding for job in jobs for finding in await job()]


async def all_at_once(jobs: Sequence[Job]) -> Findings:
    """Jobs that run together share their trips to the database. A page at most, so that live calls get a turn."""
    findings: Findings = []
    for first in range(0, len(jobs), _PAGE):
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(one_by_one([job])) for job in jobs[first : first + _PAGE]]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None  # the others met the same outage
        findings += (finding for task in tasks for finding in task.result())
    return findings


class Reconciler:
    """One run: `theirs` first, then whatever of ours it did not meet, and last the `period`'s postings.

    With `record`, it books what it finds about the ledger's own charges, and fees and payouts. `adoption` adds
    other code's payments. The lists are older than the log by the time they are compared, so a difference counts
    only if a fresh look at the provider confirms it.
    """

    def __init__(
        self,
        context: ProcessorContext,
        lists: RecordSource,
        record: bool = False,
        adoption: Adoption | None = None,
        actor: str = "reconciler",
        together: Together = one_by_one,
        wait: Sleep = no_wait,
        watch: Callable[[Sequence[PaymentReport | RefundReport]], Awaitable[None]] | None = None,
        reference_key: str | None = None,
    ) -> None:
        self._watch = watch
        self._log, self._provider, self._timeout = context.log, context.provider, context.timeout_seconds
        self._lists, self._together, self._wait = lists, together, wait
        self._look_up = partial(look_up, context, wait)
        self._adopter = Adopter(context, adoption, actor, wait) if record else None
        self._name_order = adoption_by_metadata(reference_key)
        self._sources = Sources(self._log, lists, self._adopter, actor)
        self.period = PeriodCheck(self._log, lists, self._sources, self._look_up, together)
        self._seen: set[str] = set()
        self._unknown: set[str | None] = set()  # the provider's charges that took money, and that the ledger lacks
        self._forgotten: dict[str, list[tuple[int, ListedPayment]]] = defaultdict(list)
        # By charge, how much of an imported refund total the listed refunds have used up.
        self._itemised: Counter[str] = Counter()

    async def theirs(self, start: datetime, end: datetime) -> AsyncIterator[Findings]:
        async for payments in self._lists.payments(start, end):
            if self._watch:
                await self._watch([listed.report for listed in payments])
            yield await self._each(self._payment_unless_forgotten, payments)
        references = list(self._forgotten)
        for first in range(0, len(references), _PAGE):
            yield await self._each(self._recover, references[first : first + _PAGE])
        async for refunds in self._lists.refunds(start, end):
            if self._watch:
                await self._watch(refunds)
            yield await self._each(self._refund, refunds)
        async for disputes in self._lists.disputes(start, end):
            yield await self._each(self._dispute, disputes)
        async for entries in self._lists.entries(start, end):
            yield await self._each(self._entry, entries)

    async def our_charges(self, charge_ids: Iterable[str]) -> Findings:
        """The provider's clock is not ours, so a charge that no list showed is asked for by name."""
        return await self._each(self._our_charge, [name for name in charge_ids if name not in self._seen])

    async def our_refunds_and_disputes(self, charge_ids: Iterable[str], start: datetime, end: datetime) -> Findings:
        return await self._each(partial(self._our_refunds_and_disputes, start, end), sorted(set(charge_ids)))

    async def _payment_unless_forgotten(self, listed: ListedPayment) -> Findings:
        """Lists run newest first, and a reference's attempts should enter the log oldest first."""
        tag = own_tag(listed.report, self._log.ledger_id)
        if self._adopter and tag and not await owner_of(self._log, listed.report.payment_id):
            self._forgotten[tag.reference or ""].append((tag.attempt or 0, listed))
            return []
        return await self._payment(listed)

    async def _recover(self, reference: str) -> Findings:
        attempts = sorted(self._forgotten.pop(reference), key=lambda attempt: attempt[0])
        return await one_by_one([partial(self._payment, listed) for _, listed in attempts])

    async def _payment(self, listed: ListedPayment) -> Findings:
        if not self._is_new(*payment_ids(listed)):
            return []
        if self._adopter:
            await self._adopter.take_payment(listed)
        ours = is_tagged_ours(listed.report, self._log)
        charge = await self._charge_of(listed)
        if self._adopter and charge and rules.is_paid_again(charge, listed.report):
            await self._sources.check(listed.report.charge_id or "", charge_id=charge.id)
            charge = await self._charge_of(listed)
        finding = rules.compare_payment(charge, listed, ours)
        if charge and finding and finding.outcome == "different" and (fresh := await self._look(listed)):
            if self._adopter and (source_id := charge.provider_charge_id):
                # Its entries may bear out another capture, or a reversal.
                await self._sources.check(source_id, charge_id=charge.id)
            finding = rules.compare_payment(await self._charge_of(listed), replace(listed, report=fresh), ours)
        if charge:
            self._seen.add(charge.id)
        elif finding:
            finding = self._of_unknown_payment(finding, listed.report)
        return self._noted(finding, charge.id if charge else None, listed)

    async def _refund(self, report: RefundReport) -> Findings:
        if not self._is_new(report.refund_id):
            return []
        findings = await self._adopt_parent(report)
        if self._adopter:
            await self._adopter.take_refund(report)
        charge = await self._charge_of(report)
        if charge and not is_refund_of(charge, report):
            return findings
        if not charge or charge.phase != "succeeded":
            parent = await self._look_up(None, report.charge_id)
            if not report.charge_id or (parent and parent.state != "succeeded"):
                return findings  # it undid a hold or a failed debit, and only its entries matter
            finding = rules.compare_refund(charge, report)
            return findings + self._noted(finding and self._of_unknown_payment(finding, parent), None, report)
        refund = rules.find_refund(charge, report)
        imported = False
        if refund:
            self._seen.add(refund.id)
        elif report.state != "failed":
            imported = self._itemised[charge.id] + report.amount <= charge.unitemised_refunds
            self._itemised[charge.id] += report.amount if imported else 0
        finding = rules.compare_refund(charge, report, imported)
        if finding and finding.outcome == "different":
            fresh = {found.refund_id: found for found in await self._refunds_of(charge)}
            finding = rules.compare_refund(await self._charge_of(report), fresh.get(report.refund_id, report))
        return findings + self._noted(finding, report.refund_id, report)

    async def _dispute(self, report: DisputeReport) -> Findings:
        if not self._is_new(report.dispute_id):
            return []
        findings = await self._adopt_parent(report)
        if self._adopter:
            await self._adopter.take_dispute(report)
        charge = await self._charge_of(report)
        finding = rules.compare_dispute(charge, report)
        if charge and finding.outcome == "different":
            fresh = {found.dispute_id: found for found in await self._disputes_of(charge)}
            finding = rules.compare_dispute(await self._charge_of(report), fresh.get(report.dispute_id, report))
        if charge is None:
            finding = self._of_unknown_payment(finding, await self._look_up(None, report.charge_id))
        return findings + self._noted(finding, report.dispute_id, report)

    async def _entry(self, report: EntryReport) -> Findings:
        """Entries also tell of old things that moved money now: a hold captured, a refund failed, a dispute won."""
        findings, charge, paid = [], None, None
        if source := report.source:
            findings = await self._source(source)
            charge = await self._charge_of(source)
            if charge and rules.was_paid_by(charge, source.report if isinstance(source, ListedPayment) else source):
                paid = charge
        booked = await booked_entry(self._log, report.entry_id)
        # Without its payment, a fee would not add up.
        if booked is None and self._adopter and (charge or not source or self._adopter.adopts):
            await self._adopter.take_entry(report, charge)
            booked = await booked_entry(self._log, report.entry_id)
        self.period.note_entry(report, booked is not None, paid)
        if not charge and source_of(report) in self._unknown:
            return findings  # its payment is the difference
        return findings + self._noted(rules.compare_entry(charge, booked, report), report.entry_id)

    async def _source(self, source: ProviderRecord) -> Findings:
        match source:
            case ListedPayment():
                return await self._payment(source) if source.report.state == "succeeded" else []
            case RefundReport():
                return await self._refund(source)
            case DisputeReport():
                return await self._dispute(source)

    async def _adopt_parent(self, report: RefundReport | DisputeReport) -> Findings:
        """A refund or dispute can be recorded only on its charge, which may be older than the period."""
        charge = await self._charge_of(report) if self._adopter else None
        if not self._adopter or (charge and charge.phase == "succeeded") or not (fresh := await self._look(report)):
            return []
        await self._adopter.take_payment(parent := ListedPayment(fresh))
        return await self._payment(parent) if await self._charge_of(report) else []

    async def _our_charge(self, charge_id: str) -> Findings:
        _, charge = await self._log.find(charge_id)
        report = None
        if charge.provider_payment_id or charge.provider_charge_id:
            report = await self._look_up(charge.provider_payment_id, charge.provider_charge_id)
        if report is None:
            return self._noted(rules.unlisted_charge(charge), is_mendable=False)
        findings = await self._payment(ListedPayment(report))
        twin = await self._charge_of(ListedPayment(report))
        if twin and twin.id != charge.id and not (await self._log.find(charge_id))[1].merged_into:
            findings += self._noted(rules.booked_twice(charge, twin), is_mendable=False)
        return findings

    async def _our_refunds_and_disputes(self, start: datetime, end: datetime, charge_id: str) -> Findings:
        _, charge = await self._log.find(charge_id)
        findings = []
        refunds = [r for r in charge.refunds if start <= r.created_at < end and r.id not in self._seen]
        theirs = await self._refunds_of(charge) if any(r.provider_refund_id for r in refunds) else ()
        by_id: dict[str | None, RefundReport] = {report.refund_id: report for report in theirs}
        for refund in refunds:
            if report := by_id.get(refund.provider_refund_id):
                findings += await self._refund(report)
            elif self._is_new(refund.id):
                findings += self._noted(rules.unlisted_refund(charge, refund))
        disputes = [d for d in charge.disputes if d.id not in self._seen and d.id != exported_dispute_id(charge)]
        known = {found.dispute_id: found for found in await self._disputes_of(charge)} if disputes else {}
        for dispute in disputes:
            if dispute.id in known:
                findings += await self._dispute(known[dispute.id])
            elif self._is_new(dispute.id):
                findings += self._noted(rules.unlisted_dispute(charge, dispute))
        return findings

    async def _each(self, handle: Callable[[Item], Awaitable[Findings]], items: Sequence[Item]) -> Findings:
        return await self._together([partial(handle, item) for item in items])

    def _is_new(self, *names: str | None) -> bool:
        """The first name that is given stands for the thing, and is remembered."""
        name = next(filter(None, names))
        is_new = name not in self._seen
        self._seen.add(name)
        return is_new

    def _noted(
        self,
        finding: Finding | None,
        name: str | None = None,
        listed: ProviderRecord | None = None,
        is_mendable: bool = True,
    ) -> Findings:
        if finding is None:
            return []
        if finding.outcome in DIFFERENCES and not (self._adopter and finding.charge and is_mendable):
            self.period.leave_out(finding.charge, payment_ids(listed)[1] if listed else None)
        return [replace(finding, adopted=True) if self._adopter and name in self._adopter.news else finding]

    def _of_unknown_payment(self, finding: Finding, payment: PaymentReport | None) -> Finding:
        """Names the order as adopting would."""
        if payment is None or finding.charge:
            return finding
        self._unknown.add(payment.charge_id)
        tagged = payment.tag.reference if payment.tag and is_tagged_ours(payment, self._log) else None
        return replace(finding, reference=tagged or self._name_order(payment).reference)

    async def _charge_of(self, listed: ProviderRecord) -> Charge | None:
        found = await locate(self._log, listed)
        return found[1] if found else None

    async def _look(self, listed: ProviderRecord) -> PaymentReport | None:
        return await self._look_up(*payment_ids(listed))

    async def _refunds_of(self, charge: Charge) -> Sequence[RefundReport]:
        if not await self._look_up(charge.provider_payment_id, charge.provider_charge_id):
            return ()  # the provider answers a list for an unknown payment with an error
        return await answered(lambda: self._provider.list_refunds(charge, self._timeout), self._wait)

    async def _disputes_of(self, charge: Charge) -> Sequence[DisputeReport]:
        if not await self._look_up(charge.provider_payment_id, charge.provider_charge_id):
            return ()
        return await answered(lambda: self._provider.list_disputes(charge, self._timeout), self._wait)
