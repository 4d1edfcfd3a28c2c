"""Carrying out the steps of a charge. Each returns why it must wait, or None to go on."""

from datetime import timedelta

from ledger.domain import calls, sending
from ledger.domain.events import PaymentEvent
from ledger.domain.observe.adoption import ObservedPayment
from ledger.domain.observe.following import end_watch
from ledger.domain.observe.guarded import observe_card
from ledger.domain.payment import Payment
from ledger.domain.provider_states import PaymentReport
from ledger.domain.steps import Cancel, Capture, ChargeCall, Confirm, Create, Poll, Refresh, Step, next_step
from ledger.domain.values import Failure
from ledger.payments.recording import record_observed
from ledger.processor.run import ACTOR, NOT_PAID, PaymentRun, ReadFailure, WaitReason
from ledger.providers.interface import Created, Found, PaymentOutcome, ProviderRejected, Unknown, Withheld

# The guard is most likely still waiting for its own answer, which makes a read needless.
_CALLER_AT_WORK = timedelta(seconds=1)


async def create(run: PaymentRun, step: Create) -> WaitReason | None:
    if isinstance(await _read_rivals(run, step), Unknown):
        return WaitReason.RETRY
    if not await _still_due(run, step):
        return None
    if await run.is_paused("charges"):
        return WaitReason.PAUSE
    charge = run.charge(step.charge_id)
    key = charge.provider_key("create")
    outcome = await run.provider.create(charge, await run.timeout_seconds(charge))
    match outcome:
        case Created():
            await _start(run, step.charge_id, outcome)
        case Found():
            await _take_found(run, step.charge_id, outcome)
            if run.charge(charge.id).phase == "requested":
                return await _no_verdict(run, step, key, Unknown("key_reused", key_spent=True))
        case ProviderRejected(failure):
            await run.record(lambda payment: calls.rejected(payment.charge(charge.id), "create", failure))
        case Unknown():
            return await _no_verdict(run, step, key, outcome)
    return None


async def move_money(run: PaymentRun, step: Confirm | Capture) -> WaitReason | None:
    # Some earlier worker may have made this call and died before recording the answer.
    if step.charge_id not in run.up_to_date:
        match await run.read_payment(step.charge_id):
            case Unknown(cause) | ProviderRejected(Failure(code=cause)):
                await run.record(lambda payment: calls.unanswered(payment.charge(step.charge_id), "look", cause))
                return WaitReason.RETRY
    if isinstance(await _read_rivals(run, step), Unknown):
        return WaitReason.RETRY
    if not await _still_due(run, step):
        return None
    charge = run.charge(step.charge_id)
    call = run.provider.confirm if isinstance(step, Confirm) else run.provider.capture
    permit = run.permit("charges", until=charge.terms.expires_at if isinstance(step, Confirm) else None)
    outcome = await call(charge, await run.timeout_seconds(charge), permit)
    return await _take_outcome(run, step, charge.provider_key(step.operation), outcome)


async def cancel(run: PaymentRun, step: Cancel) -> WaitReason | None:
    # A copy must not cancel what the original is still waiting for.
    if (await run.context.controls()).holds_everything:
        return WaitReason.PAUSE
    charge = run.charge(step.charge_id)
    if charge.session_id and charge.awaits_session:  # only the page's end cancels its payment
        await run.provider.expire_session(charge.session_id, run.context.timeout_seconds)
        await run.read_payment(charge.id)
        return WaitReason.RETRY if next_step(run.charge(charge.id)) == step else None
    outcome = await run.provider.cancel(charge, run.context.timeout_seconds)
    return await _take_outcome(run, step, charge.provider_key("cancel"), outcome)


async def poll(run: PaymentRun, step: Poll) -> WaitReason | None:
    charge = run.charge(step.charge_id)
    if not charge.is_open:
        if isinstance(await _read_after_success(run, charge.id), Unknown):
            return WaitReason.RETRY
    elif charge.phase == "requested":
        await run.record(lambda payment: calls.abandon(payment.charge(charge.id), run.now()))
    elif charge.guard and abs(run.now() - charge.guard.touched_at) < _CALLER_AT_WORK:
        return WaitReason.POLL
    elif charge.is_driven_elsewhere:
        if isinstance(outcome := await run.read_payment(charge.id), Unknown):
            return WaitReason.POLL
        await run.record(lambda payment: end_watch(payment.charge(charge.id), run.now(), was_found=outcome is None))
    elif charge.id not in run.up_to_date and isinstance(await run.read_payment(charge.id), ReadFailure):
        return WaitReason.RETRY
    if isinstance(await _read_rivals(run, step), Unknown):
        return WaitReason.RETRY
    return WaitReason.POLL if await _still_due(run, step) else None


async def refresh(run: PaymentRun, step: Refresh) -> WaitReason | None:
    requests = run.charge(step.charge_id).refreshes_requested
    if isinstance(await run.read_everything(step.charge_id), Unknown):
        return WaitReason.RETRY
    await run.record(lambda payment: calls.refreshed(payment.charge(step.charge_id), requests))
    return None


async def _read_after_success(run: PaymentRun, charge_id: str) -> Unknown | None:
    if run.charge(charge_id).lacks_card:
        if isinstance(outcome := await run.read_payment(charge_id), Unknown):
            return outcome
        await run.record(lambda payment: observe_card(payment.charge(charge_id), None))
    if not run.charge(charge_id).refunds.open:
        return None
    if isinstance(refunds := await run.read_refunds(charge_id), Unknown):
        return refunds
    await run.record(lambda payment: sending.left_by_callers(payment.charge(charge_id), run.now()))
    return None


async def _start(run: PaymentRun, charge_id: str, created: Created) -> None:
    report = created.report
    await run.record(lambda payment: calls.start(payment.charge(charge_id), report.payment_id or ""))
    if run.charge(charge_id).provider_payment_id == report.payment_id and not created.replayed:
        await run.record_report(charge_id, report)


async def _take_found(run: PaymentRun, charge_id: str, found: Found) -> None:
    """Each payment is judged by its real terms. Those that can hold money go first, for a cancelled spare is no end."""
    for report in sorted(found.reports, key=lambda report: report.state == "canceled"):
        if report.state != "unconfirmed":
            await record_observed(run.context.log, ACTOR, ObservedPayment(report))
    await run.reload()
    unconfirmed = (report for report in found.reports if report.state == "unconfirmed")
    if spare := next((report for report in unconfirmed if report.tag and report.tag.subject_id == charge_id), None):
        await run.record(lambda payment: calls.resume(payment.charge(charge_id), spare))


async def _take_outcome(run: PaymentRun, step: ChargeCall, key: str, outcome: PaymentOutcome) -> WaitReason | None:
    charge_id = step.charge_id
    match outcome:
        case PaymentReport():
            await run.record_report(charge_id, outcome)
            if next_step(run.charge(charge_id)) != step:
                return None
            # The key replays an answer from before the payment's present state, and will for as long as it lasts.
            return await _no_verdict(run, step, key, Unknown("stale_answer", key_spent=True))
        case Withheld():
            return WaitReason.PAUSE if await run.is_paused("charges") else None
        case Unknown():
            return await _no_verdict(run, step, key, outcome)
        case ProviderRejected(failure):
            # A rejection may only mean that an earlier call went through.
            if isinstance(await run.read_payment(charge_id), ReadFailure):
                return WaitReason.RETRY
            await run.record(lambda payment: calls.rejected(payment.charge(charge_id), step.operation, failure))
            if next_step(run.charge(charge_id)) != step:
                return None
            return await _no_verdict(run, step, key, Unknown(failure.code, key_spent=True))


async def _no_verdict(run: PaymentRun, step: ChargeCall, key: str, unknown: Unknown) -> WaitReason:
    def noted(payment: Payment) -> list[PaymentEvent]:
        charge = payment.charge(step.charge_id)
        renewed = calls.renew_key(charge, step.operation, key, run.now()) if unknown.key_spent else []
        return calls.unanswered(charge, step.operation, unknown.cause) + renewed

    await run.record(noted)
    if isinstance(step, Cancel):  # the cancel may have failed because the payment went through
        await run.read_payment(step.charge_id)
    return WaitReason.RETRY


async def _read_rivals(run: PaymentRun, step: Step) -> Unknown | None:
    """A charge yields only to one that still pays, and the log may not know yet what became of that one's money."""
    charge = run.charge(step.charge_id)
    if len(run.payment.charges) == 1 or not calls.may_yet_pay(charge):
        return None
    read: set[str] = set()
    while unread := [
        r for r in run.payment.rivals(charge) if (r.is_driven_elsewhere or not r.is_open) and r.id not in read
    ]:
        rival = max(unread, key=lambda rival: rival.pays)
        if isinstance(outcome := await run.read_everything(rival.id), Unknown):
            return outcome
        if outcome and outcome.failure.code == NOT_PAID:  # nor as failed, so neither paying nor giving way is safe
            await run.record(lambda payment: calls.stand_aside(payment.charge(charge.id), run.now()))
            return Unknown(NOT_PAID) if calls.may_yet_pay(run.charge(charge.id)) else None
        if run.charge(rival.id).pays:
            break
        read.add(rival.id)
    return None


async def _still_due(run: PaymentRun, step: Step) -> bool:
    await run.record(lambda payment: calls.give_up(payment, step.charge_id, run.now()))
    return next_step(run.charge(step.charge_id)) == step
