"""Carrying out a refund. A partial one has no guard at the provider but its key, so every send follows a look."""

from datetime import timedelta
from typing import NamedTuple

from ledger.domain import sending
from ledger.domain.payment import Payment, Refund
from ledger.domain.provider_states import RefundReport
from ledger.domain.steps import Step, next_step
from ledger.domain.values import Operation
from ledger.payments.recording import try_to_record
from ledger.processor.run import ACTOR, PaymentRun, WaitReason
from ledger.providers.interface import ProviderRejected, Unknown, Withheld

_SHORTEST_LIFE_OF_A_LOOK_SECONDS = 5


class _Kept(NamedTuple):
    """The charge that a duplicate's refund rests on."""

    payment: Payment
    charge_id: str


async def refund(run: PaymentRun, step: Step) -> WaitReason | None:
    charge_id, refund_id = step.charge_id, step.refund_id or ""
    charge = run.charge(charge_id)
    requested = charge.refund(refund_id)
    if requested.phase == "requested" and await run.is_paused("refunds"):
        return WaitReason.PAUSE

    trouble = await run.look_at_payment(charge_id) if charge.is_imported else None
    kept: _Kept | None = None
    if requested.rests_on and not trouble:
        kept, trouble = await _look_at_kept(run, requested)
    if run.charge(charge_id).merged_into:
        return None
    looked_at = run.now()
    if trouble := trouble or await run.look_at_refunds(charge_id):
        return await _could_not_look(run, charge_id, refund_id, trouble)

    if not await _start(run, step, kept):
        return None
    charge, timeout_seconds = run.charge(charge_id), run.context.timeout_seconds
    look_lasts = timedelta(seconds=max(2 * timeout_seconds, _SHORTEST_LIFE_OF_A_LOOK_SECONDS))
    permit = run.permit("refunds", until=looked_at + look_lasts, always_reread=True)
    match await run.provider.refund(charge, charge.refund(refund_id), timeout_seconds, permit):
        case RefundReport() as report:
            await run.record_refunds(charge_id, report)
        case Withheld():
            return WaitReason.PAUSE if await run.is_paused("refunds") else None
        case Unknown() as unknown:
            return await _no_verdict(run, charge_id, refund_id, "refund", unknown)
        case ProviderRejected(failure):
            # "Already refunded" may be this very refund, under a key that the provider has forgotten.
            if await run.look_at_refunds(charge_id) or await run.look_at_disputes(charge_id):
                return WaitReason.RETRY
            await run.record(lambda payment: sending.refund_refused(payment.charge(charge_id), refund_id, failure))
    return None


async def _look_at_kept(run: PaymentRun, refund: Refund) -> tuple[_Kept, ProviderRejected | Unknown | None]:
    """The first that still pays for the order, or else the last."""
    for kept_id in refund.rests_on:
        payment, _ = await run.context.log.find(kept_id)
        there = run if payment.stream == run.payment.stream else PaymentRun(run.context, payment)
        trouble = await there.look_at_everything(kept_id)
        if isinstance(trouble, Unknown) or (not trouble and sending.bears(there.charge(kept_id), refund)):
            break
    return _Kept(there.payment, kept_id), trouble


async def _start(run: PaymentRun, step: Step, kept: _Kept | None) -> bool:
    """Whether the refund may now be sent. The kept charge's stream must stand still while that is committed."""
    if next_step(charge := run.charge(step.charge_id)) != step:
        return False
    refund = charge.refund(step.refund_id or "")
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


async def _could_not_look(
    run: PaymentRun, charge_id: str, refund_id: str, trouble: ProviderRejected | Unknown
) -> WaitReason | None:
    if isinstance(trouble, Unknown):
        return await _no_verdict(run, charge_id, refund_id, "look", trouble)
    await run.record(lambda payment: sending.fail_unknown_charge(payment.charge(charge_id), refund_id, trouble.failure))
    return WaitReason.RETRY


async def _no_verdict(
    run: PaymentRun, charge_id: str, refund_id: str, operation: Operation, unknown: Unknown
) -> WaitReason:
    spent = unknown.key_spent and operation == "refund"
    await run.record(
        lambda payment: sending.refund_unanswered(payment.charge(charge_id), refund_id, operation, unknown.cause, spent)
    )
    return WaitReason.RETRY
