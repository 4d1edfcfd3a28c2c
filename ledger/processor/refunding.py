"""Carrying out a refund. A partial one has no guard at the provider but its key, so every send follows a read."""

from datetime import timedelta
from typing import NamedTuple

from ledger.domain import sending
from ledger.domain.payment import Payment, Refund
from ledger.domain.provider_states import RefundReport
from ledger.domain.steps import SendRefund, next_step
from ledger.domain.values import Operation
from ledger.payments.recording import try_to_record
from ledger.processor.run import ACTOR, PaymentRun, ReadFailure, WaitReason
from ledger.providers.interface import ProviderRejected, Unknown, Withheld

_READ_IS_FRESH_SECONDS = 5


class _Kept(NamedTuple):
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
    kept: _Kept | None = None
    if requested.rests_on and failure is None:
        kept, failure = await _read_kept(run, requested)
    if run.charge(charge_id).merged_into:
        return None
    read_at = run.now()
    match await run.read_refunds(charge_id) if failure is None else failure:
        case Unknown(cause):
            return await _no_verdict(run, step, "look", cause)
        case ProviderRejected(why):
            await run.record(lambda payment: sending.fail_unknown_charge(payment.charge(charge_id), refund_id, why))
            return WaitReason.RETRY

    if not await _start(run, step, kept):
        return None
    charge, timeout_seconds = run.charge(charge_id), run.context.timeout_seconds
    stays_fresh = timedelta(seconds=max(2 * timeout_seconds, _READ_IS_FRESH_SECONDS))
    permit = run.permit("refunds", until=read_at + stays_fresh, always_reread=True)
    match await run.provider.refund(charge, charge.refund(refund_id), timeout_seconds, permit):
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


async def _read_kept(run: PaymentRun, refund: Refund) -> tuple[_Kept, ReadFailure | None]:
    """The first that still pays for the order, or else the last."""
    for kept_id in refund.rests_on:
        payment, _ = await run.context.log.find(kept_id)
        there = run if payment.stream == run.payment.stream else PaymentRun(run.context, payment)
        failure = await there.read_everything(kept_id)
        if isinstance(failure, Unknown) or (failure is None and sending.bears(there.charge(kept_id), refund)):
            break
    return _Kept(there.payment, kept_id), failure


async def _start(run: PaymentRun, step: SendRefund, kept: _Kept | None) -> bool:
    """Whether the refund may now be sent. The kept charge's stream must stand still while that is committed."""
    if next_step(charge := run.charge(step.charge_id)) != step:
        return False
    refund = charge.refund(step.refund_id)
    home = kept_charge = None
    if kept:
        home = run.payment if kept.payment.stream == run.payment.stream else kept.payment
        kept_charge = home.charge(kept.charge_id)
    events = sending.start_refund(charge, refund.id, kept_charge)
    if recorded := await try_to_record(run.context.log, ACTOR, run.payment, events, unchanged=home):
        run.payment = recorded
        charge = recorded.charge(charge.id)
        return next_step(charge) == step and charge.refund(refund.id).phase == "started"
    await run.reload()
    return False


async def _no_verdict(
    run: PaymentRun, step: SendRefund, operation: Operation, cause: str, key_spent: bool = False
) -> WaitReason:
    charge_id, refund_id = step.charge_id, step.refund_id
    await run.record(
        lambda payment: sending.refund_unanswered(payment.charge(charge_id), refund_id, operation, cause, key_spent)
    )
    return WaitReason.RETRY
