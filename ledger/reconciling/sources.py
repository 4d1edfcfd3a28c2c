"""Holding all of one source's postings, of any period, against all of its entries, and correcting them.

The ledger is read before the provider, and an append insists that it has not changed since. So any number of runs may
overlap, with each other and with the workers, and one that finds nothing new appends nothing.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import cast

from ledger.books.postings import posted_at, postings_of
from ledger.domain.events import PaymentEvent
from ledger.domain.events.books import BalanceEntryRecorded, PostingCorrected
from ledger.domain.evolve import evolve
from ledger.domain.payment import Charge, Payment
from ledger.domain.provider_records import (
    EntryReport,
    SourceRecord,
    correction_stream,
    entry_stream,
    ids_to_try,
    is_pending,
)
from ledger.payments.recording import owner_of, try_to_record
from ledger.payments.repository import PaymentRepository
from ledger.payments.streams import PAYMENTS
from ledger.providers.lists import RecordSource
from ledger.reconciling import rules
from ledger.reconciling.adopter import Adopter
from ledger.reconciling.corrections import (
    DatedPosting,
    Part,
    adjustments,
    change_of_attempt,
    corrections,
    gaps_between,
    parts_of,
    wanted_postings,
)
from ledger.reconciling.rules import Finding, Outcome, Side
from ledger.service.runner import until_won
from ledger.store.records import Append, Recorded, Write

# Stripe may make a payment's entry up to an hour after the payment.
ENTRY_MAY_FOLLOW = timedelta(hours=2)


@dataclass(frozen=True, slots=True)
class SourceCheck:
    """`posted` holds each posting with its event's position. `ties` if they come to the entries, time by time."""

    finding: Finding | None
    posted: Sequence[tuple[int, DatedPosting]]
    entries: Sequence[EntryReport]
    ties: bool


@dataclass(slots=True)
class _Progress:
    stream: str | None  # the payment's, once known
    is_aside: bool = False  # made for the sake of another attempt at the same payment
    others_checked_at: int = 0  # the payment's version
    is_second_look: bool = False
    has_recorded: bool = False


class Sources:
    """With no adopter it only looks."""

    def __init__(self, log: PaymentRepository, lists: RecordSource, adopter: Adopter | None, actor: str) -> None:
        self._log, self._lists, self._adopter, self._actor = log, lists, adopter, actor

    async def check(self, source_id: str, entry_ids: Collection[str] = (), charge_id: str | None = None) -> SourceCheck:
        """`entry_ids` and `charge_id` are what the caller already knows to belong to it."""
        progress = _Progress(await owner_of(self._log, source_id, charge_id))
        return await until_won(lambda: self._try(source_id, set(entry_ids), charge_id, progress))

    async def _try(
        self, source_id: str, entry_ids: set[str], charge_id: str | None, progress: _Progress
    ) -> SourceCheck | None:
        log, store = self._log, self._log.store
        corrected = await store.read_stream(correction_stream(source_id))
        history = await store.read_stream(progress.stream) if progress.stream else ()
        payment = PAYMENTS.fold(Payment(progress.stream or ""), history)
        named = (cast(PostingCorrected, recorded.decode()).entry_id for recorded in corrected)
        entry_ids |= {entry_id for entry_id in named if entry_id}

        known = payment.find(source_id) or payment.find(charge_id)
        charge: Charge | None
        if known and known.id == source_id and known.merged_into:
            record, charge = SourceRecord(known.created_at), known  # its money is another charge's now
        elif found := await self._lists.source(source_id, entry_ids):
            record = found
            if not await self._is_current(record, payment, progress):
                return None
            known, charge = _charges_of(payment, record)
        else:
            posted = [*_charge_postings(history, known), *_other_postings(corrected)]
            return SourceCheck(_unlisted(source_id, known, posted), posted, (), ties=False)

        may_record = self._adopter and (known or corrected or not record.payment or self._adopter.adopts)
        has_paid = record.payment and record.payment.report.state == "succeeded"
        if self._adopter and known and has_paid and await self._check_others(source_id, known, history, progress):
            return None
        events = adjustments(record, charge) if charge else change_of_attempt(record, known) if known else []
        if self._adopter and events:
            progress.has_recorded |= bool(await try_to_record(log, self._actor, payment, events))
            return None
        booked, unbooked = await self._booked(record, known, progress, bool(may_record))
        posted = [*_charge_postings(history, charge), *_other_postings([*booked, *corrected])]
        parts = parts_of(record, charge)
        gaps = gaps_between((posting for _, posting in posted), wanted := wanted_postings(record, parts))

        is_waiting = self._is_waiting(record, known, parts, [posting for _, posting in posted])
        unexplained = next((part for part in parts if part.unexplained), None)
        may_correct = may_record and not is_waiting
        # The provider's answers do not come from one moment, so what looks wrong must look so twice.
        if not (is_waiting or progress.is_second_look) and (unexplained or (gaps and not may_correct and not unbooked)):
            progress.is_second_look = True
            return None
        if gaps and may_correct:
            write = Write(
                correction_stream(source_id), len(corrected), corrections(source_id, known and known.id, gaps)
            )
            unchanged = [Write(payment.stream, payment.version)] if known else []
            if await store.append(Append([write, *unchanged], self._actor, log.now())) != "appended":
                return None
            added = (await store.read_stream(write.stream))[len(corrected) :][: len(gaps)]
            posted, gaps, progress.has_recorded = [*posted, *_other_postings(added)], [], True

        finding = _finding(source_id, wanted, gaps, unexplained, is_waiting, unbooked, progress.has_recorded)
        finding = finding and rules.about(known, replace(finding, adopted=progress.has_recorded), record.payment)
        return SourceCheck(finding, posted, record.entries, ties=not gaps)

    async def _check_others(
        self, source_id: str, known: Charge, history: Sequence[Recorded], progress: _Progress
    ) -> bool:
        """A charge's postings count for the attempt that paid it last, so those that paid before must keep in step."""
        if progress.is_aside or progress.others_checked_at == len(history):
            return False
        progress.others_checked_at = len(history)
        paid = {after.provider_charge_id for *_, after in _changes(history, known) if after.phase == "succeeded"}
        others = sorted(filter(None, paid - {source_id}))
        for other in others:
            await until_won(partial(self._try, other, set(), known.id, _Progress(progress.stream, is_aside=True)))
        return bool(others)

    async def _is_current(self, record: SourceRecord, payment: Payment, progress: _Progress) -> bool:
        """Records any news of the charge itself. False if the payment is no longer as it was read."""
        if record.payment is None:
            return True
        report = record.payment.report
        if self._adopter and report.state == "succeeded":
            await self._adopter.take_payment(record.payment)
            for refund in record.refunds:
                await self._adopter.take_refund(refund)
            for dispute in record.disputes:
                await self._adopter.take_dispute(dispute)
        progress.stream = await owner_of(self._log, *ids_to_try(record.payment))
        history = await self._log.store.read_stream(progress.stream) if progress.stream else ()
        return (progress.stream or "", len(history)) == (payment.stream, payment.version)

    async def _booked(
        self, record: SourceRecord, charge: Charge | None, progress: _Progress, may_record: bool
    ) -> tuple[list[Recorded], bool]:
        """The events of the source's entries, and whether any has none."""
        store, booked, unbooked = self._log.store, [], False
        for entry in record.entries:
            if self._adopter and may_record and not await store.read_stream(entry_stream(entry.entry_id)):
                await self._adopter.take_entry(entry, charge)
                progress.has_recorded = True
            booked += (history := list(await store.read_stream(entry_stream(entry.entry_id))))
            unbooked |= not history
        return booked, unbooked

    def _is_waiting(
        self, record: SourceRecord, known: Charge | None, parts: Sequence[Part], posted: Sequence[DatedPosting]
    ) -> bool:
        """Whether a worker is about to learn how something ended, or the provider about to make its entry."""
        if known is None or record.payment is None:
            return False
        since = self._log.now() - ENTRY_MAY_FOLLOW
        for part in parts:
            is_recent = any(posting.at > since for posting in posted if posting.account == part.account)
            if part.unexplained and not part.entries and is_recent:
                return True
        refunds = (rules.find_refund(known, report) for report in record.refunds if not is_pending(report))
        is_behind = known.is_open and record.payment.report.state == "succeeded"
        is_behind |= any(refund and refund.is_open for refund in refunds)
        # Money that is final at the provider has no business in suspense, whoever is about to do what.
        return is_behind and not sum(posting.inflow for posting in posted if posting.account == "suspense")


def _charges_of(payment: Payment, record: SourceRecord) -> tuple[Charge | None, Charge | None]:
    """The charge that the source is an attempt of, and the same again if this is the attempt that paid it."""
    if record.payment is None:
        return None, None
    first, second = ids_to_try(record.payment)
    known = payment.find(first) or payment.find(second)
    return known, known if known and rules.was_paid_by(known, record.payment.report) else None


def _changes(history: Sequence[Recorded], charge: Charge) -> Iterator[tuple[Recorded, Charge | None, Charge]]:
    """Each event of the charge, with the charge before and after it."""
    payment = Payment("")
    for recorded in history:
        event = cast(PaymentEvent, recorded.decode())
        before = payment.charges.get(event.charge_id)
        payment = evolve(payment, event, recorded.occurred_at, recorded.recorded_at, recorded.actor)
        if event.charge_id == charge.id:
            yield recorded, before, payment.charge(charge.id)


def _charge_postings(history: Sequence[Recorded], charge: Charge | None) -> Iterator[tuple[int, DatedPosting]]:
    for recorded, before, after in _changes(history, charge) if charge else ():
        at = posted_at(event := recorded.decode(), recorded.occurred_at, after)
        yield from ((recorded.position, DatedPosting(at, *made)) for made in postings_of(event, before, after))


def _other_postings(history: Iterable[Recorded]) -> Iterator[tuple[int, DatedPosting]]:
    for recorded in history:
        event = cast(BalanceEntryRecorded | PostingCorrected, recorded.decode())
        for posting in postings_of(event):
            yield recorded.position, DatedPosting(recorded.occurred_at, *posting, event.entry_id)


def _unlisted(source_id: str, known: Charge | None, posted: Iterable[tuple[int, DatedPosting]]) -> Finding | None:
    """The provider has no such source, so whatever stands posted for it is a difference."""
    finding = rules.unlisted_charge(known) if known else None
    standing = gaps_between((), (posting for _, posting in posted))
    if not standing or (finding and finding.outcome == "only_ours"):
        return finding
    first, detail = standing[0], "The provider has nothing that this posting could stand for."
    ours = Side(first.inflow, first.currency, first.account)
    return rules.about(known, Finding("only_ours", "postings", source_id, ours, None, first.at, detail=detail))


def _finding(
    source_id: str,
    wanted: Sequence[DatedPosting],
    gaps: Sequence[DatedPosting],
    unexplained: Part | None,
    is_waiting: bool,
    unbooked: bool,
    has_recorded: bool,
) -> Finding | None:
    """Shows the first place at which the two sides part."""
    outcome: Outcome
    if part := unexplained:
        outcome, at = "in_flight" if is_waiting else "different", part.entries[-1].created_at if part.entries else None
        ours, theirs = (Side(n, part.currency, part.account) for n in (part.explained, sum(part.values())))
        detail = "Its entries at the provider come to another amount than the ledger's record explains."
        return Finding(outcome, "postings", source_id, ours, theirs, at or part.created_at, detail=detail)
    if gaps:
        gap, outcome = gaps[0], "in_flight" if is_waiting else "unbooked" if unbooked else "different"
        right = sum(posting.inflow for posting in wanted if posting.cell == gap.cell)
        ours, theirs = (Side(n, gap.currency, gap.account) for n in (right - gap.inflow, right))
        detail = "The postings at this time are not those of the provider's entries."
        return Finding(outcome, "postings", source_id, ours, theirs, gap.at, detail=detail)
    if held := [posting for posting in wanted if posting.account == "suspense"]:
        side = Side(sum(p.inflow for p in held if p.currency == held[0].currency), held[0].currency, "suspense")
        detail = "It is pending at the provider, and its money waits in suspense."
        return Finding("in_flight", "postings", source_id, side, side, held[0].at, detail=detail)
    if has_recorded:
        detail = "Its postings now follow the provider's entries."
        return Finding("matched", "postings", source_id, None, None, wanted[0].at if wanted else None, detail=detail)
    return None
