"""One provider payment under two names. An export may give its payment's id, its charge's, or both."""

from ledger.domain.events import PaymentEvent, charges, refunds
from ledger.domain.payment import Charge, Payment
from ledger.domain.provider_states import PaymentReport
from ledger.domain.values import Failure


def identify(payment: Payment, charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    """Gives a charge the id that it lacked, so that it is never booked again under that one."""
    if not lacks_an_id(charge, report):
        return []
    twin = find_twin(payment, charge, report)
    if twin and outranks(twin, charge):
        charge, twin = twin, charge
    identified = charges.ChargeIdentified(
        charge_id=charge.id, provider_payment_id=report.payment_id or "", provider_charge_id=report.charge_id or ""
    )
    for_twin, for_survivor = merge(twin, charge.id) if twin else ([], [])
    return [*for_twin, identified, *for_survivor]


def lacks_an_id(charge: Charge, report: PaymentReport) -> bool:
    # A failed attempt names its payment too, and is not the charge that will pay.
    has_both = report.state in ("succeeded", charge.phase) and report.payment_id and report.charge_id
    return bool(has_both) and not (charge.provider_payment_id and charge.provider_charge_id)


def find_twin(payment: Payment, charge: Charge, report: PaymentReport) -> Charge | None:
    """Another charge of the same stream that is the same payment."""
    names = {report.payment_id, report.charge_id} - {None}
    for other in payment.charges:
        if (other.provider_payment_id in names or other.provider_charge_id in names) and other.id != charge.id:
            return other
    return None


def outranks(one: Charge, other: Charge) -> bool:
    """Which of two survives their merge: our own, else one that we have refunded, else one that holds an order."""

    def rank(charge: Charge) -> tuple[bool, bool, bool, str]:
        refunded_by_us = any(refund.provider_key for refund in charge.refunds)
        return not charge.is_imported, refunded_by_us, charge.reference is not None, charge.id

    return rank(one) > rank(other)


def merge(twin: Charge, survivor_id: str) -> tuple[list[PaymentEvent], list[PaymentEvent]]:
    """Events for the imported charge that goes, and events for the one that stays."""
    message = f"The charge turned out to be {survivor_id}. The two are one payment, so neither is a duplicate."
    failure = Failure(code="charge_merged", message=message)
    for_twin: list[PaymentEvent] = [
        refunds.RefundFailed(charge_id=twin.id, refund_id=refund.id, failure=failure)
        for refund in twin.refunds
        if refund.phase == "requested"
    ]
    for_twin.append(charges.ChargeMerged(charge_id=twin.id, into_charge_id=survivor_id))
    # The twin's refunds and disputes go with it, and so does any news of them that a worker was about to read.
    for_survivor: list[PaymentEvent] = [charges.RefreshRequested(charge_id=survivor_id, merged_charge_id=twin.id)]
    if twin.dismissal:
        group_id, reason, beside = twin.dismissal
        for_survivor.append(
            charges.DuplicateDismissed(charge_id=survivor_id, group_id=group_id, reason=reason, beside_charge_id=beside)
        )
    return for_twin, for_survivor
