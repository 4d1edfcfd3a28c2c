"""Takes a payment as far as it can go now, and says when to come back."""

from collections.abc import Awaitable
from random import Random

from ledger.domain import steps
from ledger.domain.payment import Charge, Payment
from ledger.processor import backoff, charging, refunding
from ledger.processor.run import PaymentRun, ProcessorContext, WaitReason
from ledger.store.records import Lease, Release

# Enough for any charge from request to failure. What is left over is due again shortly.
_MAX_STEPS = 8
_CHARGES_A_TURN = 32


async def advance(context: ProcessorContext, lease: Lease, rng: Random) -> None:
    """Safe to run at any time, any number of times, with or without the lease."""
    found = await context.log.load(lease.subject)
    run = PaymentRun(context, found)
    waits: dict[steps.Step, WaitReason] = {}
    if turn := _turn(found, lease.tries):
        sends = [step for step in steps.next_steps(found, turn) if isinstance(step, steps.SendRefund)]
        waits.update((await refunding.send_together(run, sends)).items())
    for _ in range(max(_MAX_STEPS, len(turn or ()))):
        step = next((step for step in steps.next_steps(run.payment, turn) if step not in waits), None)
        if step is None:
            break
        if wait := await _carry_out(run, step):
            waits[step] = wait

    payment = run.payment
    lane = steps.lane(payment)
    if lane is None and payment.version > found.version:
        return  # the last append took the work row with it
    tries = 0 if _has_progressed(found, payment) else lease.tries
    release = _release(run, lane, waits, tries, rng)
    # With others still waiting for their turn, progress is no reason to rest.
    is_cut_short = turn and not waits and _has_progressed(found, payment)
    await context.log.store.release(release._replace(delay_seconds=0, tries=0) if is_cut_short else release)


def _turn(payment: Payment, tries: int) -> list[str] | None:
    """The charges that this run serves, or None for all. Too many take turns, so that stuck ones starve no others."""
    if len(payment.charges) <= _MAX_STEPS or len(due := steps.next_steps(payment)) <= _MAX_STEPS:
        return None
    due.sort(key=lambda step: isinstance(step, steps.Poll))
    first = tries * (size := min(_CHARGES_A_TURN, len(due))) % len(due)
    return [step.charge_id for step in (due * 2)[first : first + size]]


def _carry_out(run: PaymentRun, step: steps.Step) -> Awaitable[WaitReason | None]:
    match step:
        case steps.Create():
            return charging.create(run, step)
        case steps.Confirm() | steps.Capture():
            return charging.move_money(run, step)
        case steps.Cancel():
            return charging.cancel(run, step)
        case steps.Poll():
            return charging.poll(run, step)
        case steps.Refresh():
            return charging.refresh(run, step)
        case steps.SendRefund():
            return refunding.send_refund(run, step)


def _release(
    run: PaymentRun, lane: steps.Lane | None, waits: dict[steps.Step, WaitReason], tries: int, rng: Random
) -> Release:
    payment = run.payment
    pending = {step: waits.get(step, WaitReason.RETRY) for step in steps.next_steps(payment)}
    if len(pending) == 1 and (parked := _parking_lane(payment, *next(iter(pending.items())))):
        return Release(payment.stream, payment.version, parked)
    delays = []
    for step, wait in pending.items():
        delays.append((backoff.poll_seconds if wait is WaitReason.POLL else backoff.retry_seconds)(tries, rng))
        charge = payment.charge(step.charge_id)
        if charge.is_open and charge.terms.expires_at and charge.terms.expires_at > (now := run.now()):
            delays.append((charge.terms.expires_at - now).total_seconds())
    return Release(payment.stream, payment.version, lane, min(delays, default=0), tries + 1)


def _parking_lane(payment: Payment, step: steps.Step, wait: WaitReason) -> steps.Lane | None:
    """Paused work sleeps in its scope's lane until the resume, unless an unanswered call may yet land."""
    charge = payment.charge(step.charge_id)
    if wait is not WaitReason.PAUSE:
        return None
    if isinstance(step, steps.SendRefund):
        return None if charge.refund(step.refund_id).phase == "started" else "refunds"
    return None if charge.unanswered_calls and not isinstance(step, steps.Create) else charge.lane


def _has_progressed(before: Payment, after: Payment) -> bool:
    """After progress, the backoff starts again."""
    changed = after.charges.changed_since(before.charges)
    return any(_phases(charge) != _phases(before.charges.get(charge.id)) for charge in changed)


def _phases(charge: Charge | None) -> object:
    return charge and (charge.phase, [refund.phase for refund in charge.refunds])
