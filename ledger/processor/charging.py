"""Carrying out the steps of a charge. Each returns why it must wait, or None to go on."""

from ledger.domain.events import PaymentEvent
from ledger.domain.observe import charges as observe
from ledger.domain.observe.adoption import Sighting
from ledger.domain.observe.following import end_watch
from ledger.domain.payment import Payment
from ledger.domain.provider_states import PaymentReport
from ledger.domain.steps import Step, next_step
from ledger.domain.values import ChargeOperation
from ledger.payments.recording import record_sighting
from ledger.processor.run import ACTOR, Visit, Wait
from ledger.providers.interface import Created, Found, PaymentOutcome, Refused, Unknown, Withheld


async def create(visit: Visit, step: Step) -> Wait | None:
    if await _look_at_rivals(visit, step):
        return Wait.RETRY
    if not await _still_due(visit, step):
        return None
    if await visit.is_paused("charges"):
        return Wait.PAUSE
    charge = visit.charge(step.charge_id)
    key = charge.provider_key("create")
    outcome = await visit.provider.create(charge, await visit.timeout_seconds(charge))
    match outcome:
        case Created():
            await _start(visit, step.charge_id, outcome)
        case Found():
            await _take_found(visit, step.charge_id, outcome)
            if visit.charge(charge.id).phase == "requested":
                return await _no_verdict(visit, step, "create", key, Unknown("key_reused", key_spent=True))
        case Refused(failure):
            await visit.record(lambda payment: observe.refused(payment.charge(charge.id), "create", failure))
        case Unknown():
            return await _no_verdict(visit, step, "create", key, outcome)
    return None


async def confirm(visit: Visit, step: Step) -> Wait | None:
    return await _move_money(visit, step, "confirm")


async def capture(visit: Visit, step: Step) -> Wait | None:
    return await _move_money(visit, step, "capture")


async def cancel(visit: Visit, step: Step) -> Wait | None:
    # A copy must not cancel what the original is still waiting for.
    if (await visit.around.controls()).holds_everything:
        return Wait.PAUSE
    charge = visit.charge(step.charge_id)
    outcome = await visit.provider.cancel(charge, visit.around.timeout_seconds)
    return await _take_outcome(visit, step, "cancel", charge.provider_key("cancel"), outcome)


async def watch(visit: Visit, step: Step) -> Wait | None:
    charge = visit.charge(step.charge_id)
    if not charge.is_open:
        if await visit.look_at_refunds(charge.id):
            return Wait.RETRY
    elif charge.is_imported:
        if isinstance(trouble := await visit.look_at_payment(charge.id), Unknown):
            return Wait.WATCH
        await visit.record(lambda payment: end_watch(payment.charge(charge.id), visit.now(), was_found=not trouble))
    elif charge.id not in visit.up_to_date and await visit.look_at_payment(charge.id):
        return Wait.RETRY
    if await _look_at_rivals(visit, step):
        return Wait.RETRY
    return Wait.WATCH if await _still_due(visit, step) else None


async def refresh(visit: Visit, step: Step) -> Wait | None:
    requests = visit.charge(step.charge_id).refreshes_requested
    if isinstance(await visit.look_at_everything(step.charge_id), Unknown):
        return Wait.RETRY
    await visit.record(lambda payment: observe.refreshed(payment.charge(step.charge_id), requests))
    return None


async def _start(visit: Visit, charge_id: str, created: Created) -> None:
    report = created.report
    await visit.record(lambda payment: observe.start(payment.charge(charge_id), report.payment_id or ""))
    if visit.charge(charge_id).provider_payment_id == report.payment_id and not created.replayed:
        await visit.record_report(charge_id, report)


async def _take_found(visit: Visit, charge_id: str, found: Found) -> None:
    """Each payment is judged by its real terms. Those that can hold money go first, for a cancelled spare is no end."""
    for report in sorted(found.reports, key=lambda report: report.state == "canceled"):
        if report.state != "unconfirmed":
            await record_sighting(visit.around.log, ACTOR, Sighting(report))
    await visit.reload()
    unconfirmed = (report for report in found.reports if report.state == "unconfirmed")
    if spare := next((report for report in unconfirmed if report.mark and report.mark.subject_id == charge_id), None):
        await visit.record(lambda payment: observe.resume(payment.charge(charge_id), spare))


async def _move_money(visit: Visit, step: Step, operation: ChargeOperation) -> Wait | None:
    # Some earlier worker may have made this call and died before recording the answer.
    if step.charge_id not in visit.up_to_date and (trouble := await visit.look_at_payment(step.charge_id)):
        cause = trouble.cause if isinstance(trouble, Unknown) else trouble.failure.code
        await visit.record(lambda payment: observe.unanswered(payment.charge(step.charge_id), "look", cause))
        return Wait.RETRY
    if await _look_at_rivals(visit, step):
        return Wait.RETRY
    if not await _still_due(visit, step):
        return None
    charge = visit.charge(step.charge_id)
    call = visit.provider.confirm if operation == "confirm" else visit.provider.capture
    permit = visit.permit("charges", until=charge.terms.expires_at if operation == "confirm" else None)
    outcome = await call(charge, await visit.timeout_seconds(charge), permit)
    return await _take_outcome(visit, step, operation, charge.provider_key(operation), outcome)


async def _take_outcome(
    visit: Visit, step: Step, operation: ChargeOperation, key: str, outcome: PaymentOutcome
) -> Wait | None:
    charge_id = step.charge_id
    match outcome:
        case PaymentReport():
            await visit.record_report(charge_id, outcome)
            if next_step(visit.charge(charge_id)) != step:
                return None
            # The key replays an answer from before the payment's present state, and will for as long as it lasts.
            return await _no_verdict(visit, step, operation, key, Unknown("stale_answer", key_spent=True))
        case Withheld():
            return Wait.PAUSE if await visit.is_paused("charges") else None
        case Unknown():
            return await _no_verdict(visit, step, operation, key, outcome)
        case Refused(failure):
            # A refusal may only mean that an earlier call went through.
            if await visit.look_at_payment(charge_id):
                return Wait.RETRY
            await visit.record(lambda payment: observe.refused(payment.charge(charge_id), operation, failure))
            if next_step(visit.charge(charge_id)) != step:
                return None
            return await _no_verdict(visit, step, operation, key, Unknown(failure.code, key_spent=True))


async def _no_verdict(visit: Visit, step: Step, operation: ChargeOperation, key: str, unknown: Unknown) -> Wait:
    def noted(payment: Payment) -> list[PaymentEvent]:
        charge = payment.charge(step.charge_id)
        renewed = observe.renew_key(charge, operation, key, visit.now()) if unknown.key_spent else []
        return observe.unanswered(charge, operation, unknown.cause) + renewed

    await visit.record(noted)
    if operation == "cancel":  # the cancel may have failed because the payment went through
        await visit.look_at_payment(step.charge_id)
    return Wait.RETRY


async def _look_at_rivals(visit: Visit, step: Step) -> Unknown | None:
    """A charge yields only to one that still pays, and the log may not know yet what became of that one's money."""
    charge = visit.charge(step.charge_id)
    if len(visit.payment.charges) == 1 or not observe.may_yet_pay(charge):
        return None
    read: set[str] = set()
    while unread := [r for r in visit.payment.rivals(charge) if (r.is_imported or not r.is_open) and r.id not in read]:
        rival = max(unread, key=lambda rival: rival.pays)
        if isinstance(trouble := await visit.look_at_everything(rival.id), Unknown):
            return trouble
        if visit.charge(rival.id).pays:
            break
        read.add(rival.id)
    return None


async def _still_due(visit: Visit, step: Step) -> bool:
    await visit.record(lambda payment: observe.give_up(payment, step.charge_id, visit.now()))
    return next_step(visit.charge(step.charge_id)) == step
