"""Open payments that other code drives. The ledger only reads them, and cancels one only when asked."""

from datetime import datetime, timedelta

from ledger.domain.events import PaymentEvent, charges
from ledger.domain.payment import Charge, Payment
from ledger.domain.provider_states import PaymentReport
from ledger.domain.values import UNEXPLAINED_DECLINE

# Longer than a card's hold, or a bank debit, takes to end.
_WATCHED_FOR = timedelta(days=31)
_LONGEST_REST_SECONDS = 6 * 3600


def is_under_way(report: PaymentReport) -> bool:
    """A card's challenge does not count: it is often abandoned, and would hold its order for ever."""
    return report.state in ("processing", "authorized") or (report.state == "requires_action" and report.voucher)


def follow(charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    """Any news but a success. Nobody cancels a failed debit, so it frees its order unless it is tried again."""
    is_same = report.state == charge.phase and not report.challenge  # a voucher can give way to a card's challenge
    if is_same or not (charge.is_open or charge.phase == "failed"):
        return []
    match report.state:
        case "processing":
            return [charges.ChargeProcessing(charge_id=charge.id)]
        case "authorized":
            return [
                charges.ChargeAuthorized(charge_id=charge.id, provider_charge_id=report.charge_id, card=report.card)
            ]
        case "requires_action" if report.voucher:
            return [charges.ChargeActionRequired(charge_id=charge.id, voucher=True)]
        case "declined" | "unconfirmed" | "requires_action" if charge.is_open:
            return [charges.ChargeFailed(charge_id=charge.id, failure=report.failure or UNEXPLAINED_DECLINE)]
        case "canceled" if charge.is_open:
            reason = charge.cancel_reason or report.cancel_reason or "canceled_at_provider"
            return [charges.ChargeCanceled(charge_id=charge.id, reason=reason)]
    return []


def end_watch(charge: Charge, now: datetime, was_found: bool) -> list[PaymentEvent]:
    if not charge.is_open or charge.watch_ended or (was_found and now - charge.created_at < _WATCHED_FOR):
        return []
    return [charges.WatchEnded(charge_id=charge.id, cause="too_old" if was_found else "not_found")]


def read_again(payment: Payment, now: datetime) -> list[PaymentEvent]:
    """For a shop that asks for the reference. One that keeps asking causes ever fewer reads."""

    def is_due(charge: Charge) -> bool:
        rest = timedelta(seconds=min(2 ** min(charge.refreshes_done, 20), _LONGEST_REST_SECONDS))
        rested = charge.refresh_requested_at is None or now - charge.refresh_requested_at >= rest
        return rested and charge.refreshes_requested == charge.refreshes_done

    followed = (charge for charge in payment.charges if charge.is_driven_elsewhere and charge.is_open)
    return [charges.RefreshRequested(charge_id=charge.id) for charge in followed if is_due(charge)]
