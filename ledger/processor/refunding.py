"""Carrying out a refund. A partial one has no guard at the provider but its key, so every send follows a read."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple, TypeVar, cast

from ledger.domain import sending
from ledger.domain.events import PaymentEvent
from ledger.domain.observe.merging import find_twin, identify
from ledger.domain.observe.refunds import observe_refunds
from ledger.domain.payment import Charge, Payment, Refund
from ledger.domain.provider_states import PaymentReport, RefundReport
from ledger.domain.steps import SendRefund, next_step
from ledger.domain.values import Operation
from ledger.payments.recording import try_to_record
from ledger.payments.repository import payment_write
from ledger.processor.run import ACTOR, PaymentRun, ReadFailure, WaitReason
from ledger.providers.interface import ProviderRejected, RefundOutcome, Unknown, Withheld
from ledger.store.records import Append

_READ_IS_FRESH_SECONDS = 5

Result = TypeVar("Result")


class Kept(NamedTuple):
    """The charge that a duplicate's refund rests on."""

    payment: Payment
    charge_id: str


async def send_refund(run: PaymentRun, step: SendRefund) -> WaitReason | None:
    charge_id, refund_id = step.charge_id, step.refund_id
    charge = run.charge(charge_id)
    requested = charge.refund(refund_id)
    if requested.phase == "requested" and await run.is_paused("refunds"):
        return WaitReason.PAUSE

    failure = await run.read_payment(charge_id) if charge.is_imported else None
    kept: Kept | None = None
    if requested.rests_on and failure is None:
        kept, failure = await read_kept(run, requested)
    if run.charge(charge_id).merged_into:
        return None
    read_at = run.now()
    match await run.read_refunds(charge_id) if failure is None else failure:
        case Unknown(cause):
            return await _no_verdict(run, step, "look", cause)
        case ProviderRejected(why):
            await run.record(lambda payment: sending.fail_unknown_charge(payment.charge(charge_id), refund_id, why))
            return WaitReason.RETRY

    if not await _start(run, [step], kept):
        return None
    return await _take_outcome(run, step, await _call(run, step, read_at))


async def send_together(run: PaymentRun, steps: Sequence[SendRefund]) -> dict[SendRefund, WaitReason]:
    """Refunds of several charges of one payment, for the appends of one. Alone, they would all race for its stream.

    It takes only first sends that rest on the same charges, and leaves them to `send_refund` if a read brings news.
    """
    refunds = {step: run.charge(step.charge_id).refund(step.refund_id) for step in steps}
    unsent = [step for step in steps if refunds[step].phase == "requested"]
    alike = [step for step in unsent if refunds[step].rests_on == refunds[unsent[0]].rests_on]
    if len(alike) < 2 or await run.is_paused("refunds"):
        return {}

    # An export often gives only one of a payment's two ids. Recording the other is news, so that goes first.
    await _identify_together(run, [run.charge(step.charge_id) for step in alike])
    identified = set()
    for charge in (run.charge(step.charge_id) for step in alike):
        if not (charge.provider_payment_id and charge.provider_charge_id):
            if await run.read_payment(charge.id):
                return {}
            identified.add(charge.id)

    async def is_as_recorded(charge_id: str) -> bool:
        own = PaymentRun(run.context, run.payment)
        is_unread = own.charge(charge_id).is_imported and charge_id not in identified
        failure = await own.read_payment(charge_id) if is_unread else None
        return (failure or await own.read_refunds(charge_id)) is None and own.payment.version == run.payment.version

    kept, failure = await read_kept(run, refunds[alike[0]]) if refunds[alike[0]].rests_on else (None, None)
    read_at = run.now()
    if failure or not all(await _all(is_as_recorded(step.charge_id) for step in alike)):
        await run.reload()
        return {}
    started = await _start(run, alike, kept)
    calls = (_call(PaymentRun(run.context, run.payment), step, read_at) for step in started)
    outcomes = dict(zip(started, await _all(calls), strict=True))
    made = {step: outcome for step, outcome in outcomes.items() if isinstance(outcome, RefundReport)}

    def observe(payment: Payment) -> list[PaymentEvent]:
        ledger_id, now = run.context.log.ledger_id, run.now()
        news = (observe_refunds(payment, step.charge_id, [report], ledger_id, now) for step, report in made.items())
        return [event for events in news for event in events]

    await run.record(observe)
    waits = {step: await _take_outcome(run, step, outcomes[step]) for step in started if step not in made}
    return {step: wait for step, wait in waits.items() if wait}


async def _identify_together(run: PaymentRun, charges: Sequence[Charge]) -> None:
    """One append for the plain cases. A payment that is also on record under its other id is left for its own read."""
    unnamed = [charge for charge in charges if not (charge.provider_payment_id and charge.provider_charge_id)]
    read = partial(run.provider.read_payment, timeout_seconds=run.context.timeout_seconds)
    reports = await _all(read(charge.provider_payment_id, charge.provider_charge_id) for charge in unnamed)
    events: list[PaymentEvent] = []
    for charge, report in zip(unnamed, reports, strict=True):
        if isinstance(report, PaymentReport) and not (report.tag or find_twin(run.payment, charge, report)):
            events += identify(run.payment, charge, report)
    if events:
        _, write = payment_write(run.payment, events, now := run.now())
        await run.context.log.store.append(Append([write], ACTOR, now))
        await run.reload()


async def _all(jobs: Iterable[Awaitable[Result]]) -> list[Result]:
    """An error in one waits for the others, so that no call is cut off."""
    results = await asyncio.gather(*jobs, return_exceptions=True)
    if error := next((result for result in results if isinstance(result, BaseException)), None):
        raise error
    return cast(list[Result], results)


def _call(run: PaymentRun, step: SendRefund, read_at: datetime) -> Awaitable[RefundOutcome]:
    charge, timeout_seconds = run.charge(step.charge_id), run.context.timeout_seconds
    stays_fresh = timedelta(seconds=max(2 * timeout_seconds, _READ_IS_FRESH_SECONDS))
    permit = run.permit("refunds", until=read_at + stays_fresh, always_reread=True)
    return run.provider.refund(charge, charge.refund(step.refund_id), timeout_seconds, permit)


async def _take_outcome(run: PaymentRun, step: SendRefund, outcome: RefundOutcome) -> WaitReason | None:
    charge_id, refund_id = step.charge_id, step.refund_id
    match outcome:
        case RefundReport() as report:
            await run.record_refunds(charge_id, report)
        case Withheld():
            return WaitReason.PAUSE if await run.is_paused("refunds") else None
        case Unknown(cause, key_spent):
            return await _no_verdict(run, step, "refund", cause, key_spent)
        case ProviderRejected(why):
            # "Already refunded" may be this very refund, under a key that the provider has forgotten.
            if isinstance(await run.read_refunds_and_disputes(charge_id), Unknown):
                return WaitReason.RETRY
            await run.record(lambda payment: sending.refund_rejected(payment.charge(charge_id), refund_id, why))
    return None


async def read_kept(run: PaymentRun, refund: Refund) -> tuple[Kept, ReadFailure | None]:
    """The first that still pays for the order, or else the last."""
    for kept_id in refund.rests_on:
        payment, _ = await run.context.log.find(kept_id)
        there = run if payment.stream == run.payment.stream else PaymentRun(run.context, payment)
        failure = await there.read_everything(kept_id)
        if isinstance(failure, Unknown) or (failure is None and sending.bears(there.charge(kept_id), refund)):
            break
    return Kept(there.payment, kept_id), failure


async def _start(run: PaymentRun, steps: Sequence[SendRefund], kept: Kept | None) -> list[SendRefund]:
    """Those that may now be sent. The kept charge's stream must stand still while that is committed."""
    if not (due := [step for step in steps if next_step(run.charge(step.charge_id)) == step]):
        return []
    home = kept_charge = None
    if kept:
        home = run.payment if kept.payment.stream == run.payment.stream else kept.payment
        kept_charge = home.charge(kept.charge_id)
    events = [e for step in due for e in sending.start_refund(run.charge(step.charge_id), step.refund_id, kept_charge)]
    if recorded := await try_to_record(run.context.log, ACTOR, run.payment, events, unchanged=home):
        run.payment = recorded
        due = [step for step in due if next_step(recorded.charge(step.charge_id)) == step]
        return [step for step in due if recorded.charge(step.charge_id).refund(step.refund_id).phase == "started"]
    await run.reload()
    return []


async def _no_verdict(
    run: PaymentRun, step: SendRefund, operation: Operation, cause: str, key_spent: bool = False
) -> WaitReason:
    charge_id, refund_id = step.charge_id, step.refund_id
    await run.record(
        lambda payment: sending.refund_unanswered(payment.charge(charge_id), refund_id, operation, cause, key_spent)
    )
    return WaitReason.RETRY
