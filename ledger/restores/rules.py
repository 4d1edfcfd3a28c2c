"""What shows that the log has lost events.

No call is made until an event allows it. So an object under our tag that no event allows was made by a later
state of this log, or by a copy of it.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from ledger.controls.rules import Controls, describe_restore, scopes_of
from ledger.domain.decide import call_off
from ledger.domain.events import PaymentEvent
from ledger.domain.events.base import Event
from ledger.domain.events.operations import ProcessingPaused, RestoreDetected
from ledger.domain.hold import Hold
from ledger.domain.observe.guarded import is_of_session
from ledger.domain.payment import Payment
from ledger.domain.provider_states import PaymentReport, RefundReport, SessionReport
from ledger.domain.sending import withdraw

Report = PaymentReport | RefundReport

# The provider stamps whole seconds, on many machines.
PROVIDER_CLOCKS_DIFFER = timedelta(seconds=5)
# Where no time of the provider's is to be had, and one of ours must do.
OUR_CLOCK_DIFFERS = timedelta(days=1)
# How far before a stray piece of forgotten work the rest is looked for. Reconciling finds any that is older.
UNNOTICED_FOR = timedelta(days=1)
# Lists run on past now, since our clock may be slow.
BEYOND_NOW = timedelta(days=365)


def is_forgotten(report: Report, payment: Payment) -> bool:
    """`report` bears this ledger's tag, and `payment` is the stream in which its events would be."""
    named = report.tag.subject_id if report.tag else None
    if isinstance(report, RefundReport):
        charge = payment.find(named)
        refund = charge.find_refund(named) if charge else None
        return not (payment.find(report.refund_id) or (refund and refund.provider_key))
    # A hosted page makes its own payment, at any time and with no event of ours.
    if payment.find(report.payment_id) or any(is_of_session(charge, report) for charge in payment.charges):
        return False
    # A create whose answer is lost leaves a spare, but nothing is confirmed before its id is in the log.
    is_spare = payment.find(named) and takes_no_money(report) and not report.charge_id
    return not is_spare


def may_be_handed_out(report: PaymentReport | SessionReport, payment: Payment) -> bool:
    """Whether a caller of the guard may hold this object of ours, which `payment` does not know."""
    named = payment.find(report.tag.subject_id) if report.tag else None
    object_id = report.session_id if isinstance(report, SessionReport) else report.payment_id
    return not payment.find(object_id) and (named is None or named.phase == "requested")


def takes_no_money(report: Report) -> bool:
    return isinstance(report, PaymentReport) and report.state in ("unconfirmed", "canceled")


def is_news(report: Report, controls: Controls) -> bool:
    """A forgotten payment that takes no money may go unrecorded. Only its time then says that it was reported."""
    reported_until = controls.restore and controls.restore.forgotten_until
    is_old = reported_until and report.created_at and report.created_at <= reported_until
    return not (is_old and takes_no_money(report))


def oldest_attempt_first(report: PaymentReport) -> int:
    return (report.tag and report.tag.attempt) or 0


def sound_alarm(
    controls: Controls, hold: Hold, log_ended_at: datetime, forgotten: Sequence[Report | SessionReport]
) -> list[Event]:
    """What to record before the hold may end. Nothing if the alarm stands already, and says it all."""
    before = controls.restore
    times = [before.forgotten_until if before else None, *(report.created_at for report in forgotten)]
    standing = before if controls.awaits_resume else None
    detected = RestoreDetected(
        is_copy=hold.cause == "copy" or bool(standing and standing.is_copy),
        log_end=standing.log_end if standing else hold.log_end,
        log_ended_at=standing.log_ended_at if standing else log_ended_at,
        forgotten=max(len(forgotten), standing.forgotten if standing else 0),
        forgotten_until=max(filter(None, times), default=None),
    )
    if detected == standing:
        return []
    return [detected, ProcessingPaused(scopes=scopes_of("all"), reason=f"Alarm: {describe_restore(detected)}")]


def cancellations(restored: Payment, later: Payment) -> list[PaymentEvent]:
    """Calls off what waits in the restored payment and had been called off in a later state of it."""
    events: list[PaymentEvent] = []
    for charge in restored.charges:
        then = later.find(charge.id)
        # Ids are derived, so after an earlier restore the same id may have gone to another request.
        if then is None or then.created_at != charge.created_at:
            continue
        if then.cancel_reason and not then.merged_into:
            events += call_off(charge, then.cancel_reason)
        for refund in charge.refunds:
            unsent = then.find_refund(refund.id)
            if unsent and unsent.failure and not unsent.provider_key and unsent.created_at == refund.created_at:
                events += withdraw(charge, refund, unsent.failure)
    return events
