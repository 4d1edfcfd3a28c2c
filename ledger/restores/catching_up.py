"""Ending a hold: asking the provider what this ledger has made since its log ended, and recording that.

Everything is judged against the log as it was at that end. So any number of runs may overlap, and one that stops at
any line finds the same again.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

import structlog

from ledger.controls.rules import CONTROLS_STREAM
from ledger.controls.streams import read_controls
from ledger.domain import ids
from ledger.domain.events.charges import ChargeImported, ChargeSucceeded
from ledger.domain.events.operations import SERVICE_ACTOR
from ledger.domain.hold import Hold
from ledger.domain.observe.adoption import own_tag
from ledger.domain.observe.guarded import recover_payable
from ledger.domain.provider_records import ListedPayment
from ledger.domain.provider_states import PaymentReport, RefundReport, SessionReport
from ledger.domain.refusals import Code, Refusal
from ledger.payments.recording import record
from ledger.payments.streams import fold_until
from ledger.processor.inbox import Adoption
from ledger.processor.run import ACTOR as PROCESSOR
from ledger.processor.run import PaymentRun, ProcessorContext
from ledger.providers.lists import RecordSource, Sleep, Unanswered, answered
from ledger.reconciling.adopter import Adopter, is_tagged_ours, look_up
from ledger.restores import rules
from ledger.restores.forgotten import find_forgotten
from ledger.store.batching import MAX_BATCH
from ledger.store.records import Append, Write

logger = structlog.get_logger()


_MADE, _IMPORTED = ChargeSucceeded.stored_as[0], ChargeImported.stored_as[0]
# Imports and late news put payments in the log out of order, so the newest is chosen from this many.
_LAST_PAID = 100


class _Payable(NamedTuple):
    """An object of the guard's that a browser may hold. If its order was still reserved, it may as well be a spare."""

    report: PaymentReport | SessionReport
    stream: str
    is_forgotten: bool


class CatchUp:
    """`adoption` names the order of other code's payment. Unless it `adopts`, only a forgotten refund brings one in."""

    def __init__(
        self, context: ProcessorContext, lists: RecordSource, adoption: Adoption, wait: Sleep, adopts: bool = False
    ) -> None:
        self._context, self._log, self._store = context, context.log, context.log.store
        self._lists, self._wait = lists, wait
        self._look = partial(look_up, context, wait)
        self._adoption = adoption if adopts else None
        self._adopter = Adopter(context, adoption, PROCESSOR, wait)

    async def run(self) -> None:
        """Returns once no hold stands. Refuses, and leaves the reason with the hold, if the provider cannot be read."""
        while hold := await self._store.holds.read():
            try:
                await self._catch_up(hold)
            except Refusal as refusal:
                if refusal.code is Code.PROVIDER_UNAVAILABLE:
                    await self._store.holds.note_trouble(refusal.detail)
                raise

    async def _catch_up(self, hold: Hold) -> None:
        first_unsent, open_charges = await self._unfinished(hold.log_end)
        start = min(filter(None, (hold.list_from, await self._provider_time_before(first_unsent))))
        payable: list[_Payable] = []
        payments, refunds = await self._forgotten(start, hold.log_end, payable)
        await self._list_pages(start, hold.log_end, payable)
        pages = [each.report for each in payable if each.is_forgotten and isinstance(each.report, SessionReport)]
        is_alarming = bool(payments or refunds or pages) or hold.cause != "restart"
        if is_alarming and not await self._sound_alarm(hold, [*(each.report for each in payments), *refunds, *pages]):
            return
        await self._recover(payable)
        if is_alarming:
            for listed in sorted(payments, key=lambda listed: rules.oldest_attempt_first(listed.report)):
                await self._adopter.take_payment(listed)
            for refund in reversed(refunds):
                await self._take_refund(refund)
            await self._adopt_orders(start, hold.log_end)
            # So that whoever resumes sees what really waits. After a mere restart the workers read them.
            for stream, charge_id in open_charges:
                await self._read_charge(stream, charge_id)
        if await self._store.holds.end(hold):
            logger.info("caught_up", cause=hold.cause, log_end=hold.log_end, forgotten=len(payments) + len(refunds))

    async def _unfinished(self, log_end: int) -> tuple[int, list[tuple[str, str]]]:
        """The position of the oldest charge that had no object yet, or else `log_end`, and the open ones that had."""
        streams = [subject for subject in await self._store.subjects_with_work() if ids.is_payment_stream(subject)]
        first_unsent, open_charges = log_end, []
        for first in range(0, len(streams), MAX_BATCH):
            names = streams[first : first + MAX_BATCH]
            for stream, history in zip(names, await self._store.read_streams(names), strict=True):
                for charge in fold_until(stream, history, log_end).charges:
                    if charge.phase == "requested":
                        requested = next(event for event in history if charge.id in event.data)
                        first_unsent = min(first_unsent, requested.position)
                    elif charge.is_open:
                        open_charges.append((stream, charge.id))
        return first_unsent, open_charges

    async def _provider_time_before(self, position: int) -> datetime:
        """A time by the provider's clock at which this position was not yet written. Ours may be wrong, so it asks."""
        (opened,) = await self._store.read_log(0, 1)
        paid = await self._store.last_events((_MADE, _IMPORTED), position, _LAST_PAID)
        if paid and all(event.type == _IMPORTED for event in paid):
            # They may be years old, and every charge would wait while all that time was listed.
            paid = [event for event in paid if event.occurred_at > opened.recorded_at]
            paid += await self._store.last_events((_MADE,), position, _LAST_PAID)
        if not paid:
            return opened.recorded_at - rules.OUR_CLOCK_DIFFERS
        newest = max(paid, key=lambda event: event.occurred_at)
        (history,) = await self._store.read_streams([newest.stream])
        charges = fold_until(newest.stream, history, newest.position).charges
        charge = max((c for c in charges if c.phase == "succeeded"), key=lambda c: c.created_at)
        report = await self._look(charge.provider_payment_id, charge.provider_charge_id)
        if report and report.created_at:
            return report.created_at - rules.PROVIDER_CLOCKS_DIFFER
        return newest.recorded_at - rules.OUR_CLOCK_DIFFERS

    async def _list_pages(self, start: datetime, log_end: int, payable: list[_Payable]) -> None:
        async for page in self._lists.sessions(start, max(start, self._log.now()) + rules.BEYOND_NOW):
            payable += await self._payable([each for each in page if each.state in ("open", "complete")], log_end)

    async def _payable(self, reports: Sequence[PaymentReport | SessionReport], log_end: int) -> list[_Payable]:
        tags = [(report, tag) for report in reports if (tag := own_tag(report, self._log.ledger_id)) and tag.guard]
        streams = [ids.payment_stream(tag.reference or "") for _, tag in tags]
        histories = await self._store.read_streams(streams) if streams else []
        found = []
        for (report, tag), stream, history in zip(tags, streams, histories, strict=True):
            if rules.may_be_handed_out(report, then := fold_until(stream, history, log_end)):
                found.append(_Payable(report, stream, is_forgotten=then.find(tag.subject_id) is None))
        return found

    async def _recover(self, payable: Sequence[_Payable]) -> None:
        by_order: dict[str, list[PaymentReport | SessionReport]] = {}
        for each in reversed(payable):
            by_order.setdefault(each.stream, []).append(each.report)
        for stream, reports in by_order.items():
            recover = partial(recover_payable, reports=reports, ledger_id=self._log.ledger_id, now=self._log.now())
            await record(self._log, PROCESSOR, await self._log.load(stream), recover)

    async def _forgotten(
        self, start: datetime, log_end: int, payable: list[_Payable]
    ) -> tuple[list[ListedPayment], list[RefundReport]]:
        controls, end = await read_controls(self._store), max(start, self._log.now()) + rules.BEYOND_NOW
        payments: dict[str | None, ListedPayment] = {}
        refunds: list[RefundReport] = []
        paid: set[str | None] = set()
        async for page in self._lists.payments(start, end):
            # A payment comes again as its charge alone, which is news only if it had not been paid before.
            listed = {one.report: one for one in page if one.report.payment_id not in paid}
            paid.update(report.payment_id for report in listed if report.state == "succeeded")
            payable += await self._payable([report for report in listed if report.state == "unconfirmed"], log_end)
            for report in await find_forgotten(self._log, listed, log_end):
                if rules.is_news(report, controls):
                    payments[report.payment_id] = listed[report]
        async for reports in self._lists.refunds(start, end):
            refunds += await find_forgotten(self._log, reports, log_end)
        return list(payments.values()), refunds

    async def _sound_alarm(self, hold: Hold, forgotten: Sequence[rules.Report | SessionReport]) -> bool:
        """False if something else came first: another run may have finished, and a person may have resumed since."""
        (last,), controls = await self._store.read_log(hold.log_end - 1, 1), await read_controls(self._store)
        if controls.hold is None or controls.hold.id != hold.id:
            return False
        if events := rules.sound_alarm(controls, hold, last.recorded_at, forgotten):
            write = Write(CONTROLS_STREAM, controls.version, events)
            if await self._store.append(Append([write], SERVICE_ACTOR, self._log.now())) != "appended":
                return False
            logger.error("restore_detected", code="restore_detected", **events[0].model_dump(mode="json"))
        return True

    async def _adopt_orders(self, start: datetime, log_end: int) -> None:
        """Other code's payments were holding their orders, which the next scheduled run would learn too late."""
        if self._adoption:
            (last,) = await self._store.read_log(log_end - 1, 1)
            start = max(start, last.recorded_at - rules.OUR_CLOCK_DIFFERS)
            async for page in self._lists.payments(start, max(start, self._log.now()) + rules.BEYOND_NOW):
                for listed in page:
                    if self._adoption(listed.report).reference and not is_tagged_ours(listed.report, self._log):
                        await self._adopter.take_payment(listed)

    async def _take_refund(self, refund: RefundReport) -> None:
        """Its charge may be forgotten too, or may have been open when the log ended."""
        if parent := await self._look(refund.payment_id, refund.charge_id):
            if parent.state == "unrecognised":  # a refund is recorded only on a charge that is known to be paid
                raise Unanswered(f"{parent.payment_id} has the unknown status {parent.provider_status!r}")
            await self._adopter.take_payment(ListedPayment(parent))
        await self._adopter.take_refund(refund)

    async def _read_charge(self, stream: str, charge_id: str) -> None:
        run = PaymentRun(self._context, await self._log.load(stream))
        await answered(lambda: run.read_everything(charge_id), self._wait)
