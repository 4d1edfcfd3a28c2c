"""Carrying out a refund. A partial one has no guard at the provider but its key, so every send follows a look."""

from datetime import timedelta
from typing import NamedTuple

from ledger.domain import sending
from ledger.domain.payment import Payment, Refund
from ledger.domain.provider_states import RefundReport
from ledger.domain.steps import Step, next_step
from ledger.domain.values import Operation
from ledger.payments.recording import try_to_record
from ledger.processor.run import ACTOR, Visit, Wait
from ledger.providers.interface import Refused, Unknown, Withheld

_SHORTEST_LIFE_OF_A_LOOK_SECONDS = 5


class _Kept(NamedTuple):
    """The charge that a duplicate's refund rests on."""

    payment: Payment
    charge_id: str


async def refund(visit: Visit, step: Step) -> Wait | None:
    charge_id, refund_id = step.charge_id, step.refund_id or ""
    charge = visit.charge(charge_id)
    requested = charge.refund(refund_id)
    if requested.phase == "requested" and await visit.is_paused("refunds"):
        return Wait.PAUSE

    trouble = await visit.look_at_payment(charge_id) if charge.is_imported else None
    kept: _Kept | None = None
    if requested.rests_on and not trouble:
        kept, trouble = await _look_at_kept(visit, requested)
    if visit.charge(charge_id).merged_into:
        return None
    looked_at = visit.now()
    if trouble := trouble or await visit.look_at_refunds(charge_id):
        return await _could_not_look(visit, charge_id, refund_id, trouble)

    if not await _start(visit, step, kept):
        return None
    charge, timeout_seconds = visit.charge(charge_id), visit.around.timeout_seconds
    look_lasts = timedelta(seconds=max(2 * timeout_seconds, _SHORTEST_LIFE_OF_A_LOOK_SECONDS))
    permit = visit.permit("refunds", until=looked_at + look_lasts, always_reread=True)
    match await visit.provider.refund(charge, charge.refund(refund_id), timeout_seconds, permit):
        case RefundReport() as report:
            await visit.record_refunds(charge_id, report)
        case Withheld():
            return Wait.PAUSE if await visit.is_paused("refunds") else None
        case Unknown() as unknown:
            return await _no_verdict(visit, charge_id, refund_id, "refund", unknown)
        case Refused(failure):
            # "Already refunded" may be this very refund, under a key that the provider has forgotten.
            if await visit.look_at_refunds(charge_id) or await visit.look_at_disputes(charge_id):
                return Wait.RETRY
            await visit.record(lambda payment: sending.refund_refused(payment.charge(charge_id), refund_id, failure))
    return None


async def _look_at_kept(visit: Visit, refund: Refund) -> tuple[_Kept, Refused | Unknown | None]:
    """The first that still pays for the order, or else the last."""
    for kept_id in refund.rests_on:
        payment, _ = await visit.around.log.find(kept_id)
        there = visit if payment.stream == visit.payment.stream else Visit(visit.around, payment)
        trouble = await there.look_at_everything(kept_id)
        if isinstance(trouble, Unknown) or (not trouble and sending.bears(there.charge(kept_id), refund)):
            break
    return _Kept(there.payment, kept_id), trouble


async def _start(visit: Visit, step: Step, kept: _Kept | None) -> bool:
    """Whether the refund may now be sent. The kept charge's stream must stand still while that is committed."""
    if next_step(charge := visit.charge(step.charge_id)) != step:
        return False
    refund = charge.refund(step.refund_id or "")
    home = kept_charge = None
    if kept:
        home = visit.payment if kept.payment.stream == visit.payment.stream else kept.payment
        kept_charge = home.charge(kept.charge_id)
    events = sending.start_refund(charge, refund.id, kept_charge)
    if recorded := await try_to_record(visit.around.log, ACTOR, visit.payment, events, unchanged=home):
        visit.payment = recorded
        charge = recorded.charge(charge.id)
        return next_step(charge) == step and charge.refund(refund.id).phase == "started"
    await visit.reload()
    return False


async def _could_not_look(visit: Visit, charge_id: str, refund_id: str, trouble: Refused | Unknown) -> Wait | None:
    if isinstance(trouble, Unknown):
        return await _no_verdict(visit, charge_id, refund_id, "look", trouble)
    await visit.record(lambda payment: sending.refund_groundless(payment.charge(charge_id), refund_id, trouble.failure))
    return Wait.RETRY


async def _no_verdict(visit: Visit, charge_id: str, refund_id: str, operation: Operation, unknown: Unknown) -> Wait:
    spent = unknown.key_spent and operation == "refund"
    await visit.record(
        lambda payment: sending.refund_unanswered(payment.charge(charge_id), refund_id, operation, unknown.cause, spent)
    )
    return Wait.RETRY
