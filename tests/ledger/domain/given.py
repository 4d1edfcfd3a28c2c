"""The events and reports from which the domain's tests build a payment."""

from datetime import UTC, datetime

from ledger.domain import ids
from ledger.domain.events import charges, refunds
from ledger.domain.evolve import evolve_all
from ledger.domain.payment import Payment
from ledger.domain.provider_states import OwnershipTag, PaymentReport, RefundReport
from ledger.domain.values import Failure, Terms

NOW = datetime(2026, 12, 18, 16, 40, tzinfo=UTC)
LEDGER, REFERENCE = "ldg_1", "order-1"
CHARGE = ids.charge_id(LEDGER, REFERENCE, 1)
DECLINE = Failure(code="card_declined", message="Declined.")


def given(*history):
    return then(Payment(ids.payment_stream(REFERENCE)), history)


def then(payment, events):
    return evolve_all(payment, events, NOW)


def names(events):
    return [event.stored_as[0] for event in events]


def terms(**changes):
    return Terms(**{"amount": 10_000, "currency": "USD", "customer": "c-1", "payment_method": "pm_1"} | changes)


def requested(attempt=1, **changes):
    charge_id = ids.charge_id(LEDGER, REFERENCE, attempt)
    return charges.ChargeRequested(charge_id=charge_id, reference=REFERENCE, attempt=attempt, terms=terms(**changes))


def started():
    return charges.ChargeStarted(charge_id=CHARGE, provider_payment_id="pi_1", provider_key=f"{CHARGE}:confirm:1")


def paid():
    succeeded = charges.ChargeSucceeded(charge_id=CHARGE, amount=10_000, currency="USD", provider_charge_id="ch_1")
    return requested(), started(), succeeded


def held():
    return requested(capture=False), started(), charges.ChargeAuthorized(charge_id=CHARGE, provider_charge_id="ch_1")


def failed(attempt=1, failure=DECLINE):
    return (opened := requested(attempt)), charges.ChargeFailed(charge_id=opened.charge_id, failure=failure)


def imported(provider_charge_id="ch_9"):
    return charges.ChargeImported(
        charge_id="chg_imported",
        reference=REFERENCE,
        terms=terms(),
        provider_charge_id=provider_charge_id,
        source="export",
    )


def refund_requested(amount, refund_id="rfd_1", **more):
    return refunds.RefundRequested(charge_id=CHARGE, refund_id=refund_id, amount=amount, currency="USD", **more)


def refund_sent(amount):
    sent = refunds.RefundStarted(charge_id=CHARGE, refund_id="rfd_1", provider_key="rfd_1:refund:1")
    return refund_requested(amount), sent


def payment_report(state, **more):
    return PaymentReport(state, **{"amount": 10_000, "currency": "USD", "payment_id": "pi_1"} | more)


def refund_report(state, amount, provider_id="re_1", ours=None):
    return RefundReport(state, provider_id, amount, "USD", tag=ours and OwnershipTag(LEDGER, ours))
