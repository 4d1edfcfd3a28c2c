"""Recording a provider payment that the log may not know: other code's, or our own from before a restore."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from ledger.domain import ids
from ledger.domain.decide import call_off
from ledger.domain.events import PaymentEvent, charges
from ledger.domain.evolve import evolve_all
from ledger.domain.observe_charge import observe_payment
from ledger.domain.payment import Charge, Payment
from ledger.domain.reports import Mark, PaymentReport
from ledger.domain.values import Terms


@dataclass(frozen=True, slots=True)
class Sighting:
    """A payment seen at the provider or in its export, with what the shop's own data says of it."""

    report: PaymentReport
    source: Literal["export", "provider"] = "provider"
    reference: str | None = None
    payer: str | None = None

    @property
    def provider_id(self) -> str:
        return self.report.charge_id or self.report.payment_id or ""


def own_mark(report: PaymentReport, ledger_id: str) -> Mark | None:
    """The report's mark, if this ledger made it. Checking the derivation rules out a mark that was edited."""
    mark = report.mark
    if mark is None or mark.reference is None or mark.attempt is None:
        return None
    return mark if mark.subject_id == ids.charge_id(ledger_id, mark.reference, mark.attempt) else None


def home_stream(sighting: Sighting, ledger_id: str, owner: str | None) -> str:
    """Where the payment belongs. `owner` is the stream that holds its payment id, or else its charge id."""
    if mark := own_mark(sighting.report, ledger_id):
        return ids.payment_stream(mark.reference or "")
    if owner:
        return owner
    if sighting.reference:
        return ids.payment_stream(sighting.reference)
    return ids.unreferenced_stream(sighting.provider_id)


def find_charge(payment: Payment, report: PaymentReport) -> Charge | None:
    return payment.find(report.payment_id) or payment.find(report.charge_id)


def adopt(payment: Payment, sighting: Sighting, ledger_id: str, now: datetime) -> list[PaymentEvent]:
    """Adds only what is new, so seeing a payment twice changes nothing."""
    report = sighting.report
    if known := payment.find(report.payment_id):
        return observe_payment(payment, known.id, report)
    mark = own_mark(report, ledger_id)
    if mark and report.payment_id and _is_open_beside_another(payment, mark, report):
        mark = replace(mark, subject_id=ids.imported_charge_id(ledger_id, report.payment_id))
    if mark and (linked := _link(payment, sighting, mark)) is not None:
        events = linked + observe_payment(evolve_all(payment, linked, now), mark.subject_id, report)
        return events + _call_off_rivals(payment, mark, report)
    if known := payment.find(report.charge_id):
        return observe_payment(payment, known.id, report)
    if report.state != "succeeded":
        return []
    imported = charges.ChargeImported(
        charge_id=ids.imported_charge_id(ledger_id, sighting.provider_id),
        reference=mark.reference if mark else sighting.reference,
        terms=_terms(sighting, report.amount_captured, mark),
        provider_payment_id=report.payment_id,
        provider_charge_id=report.charge_id,
        card=report.card,
        source=sighting.source,
        provider_time=report.created_at,
    )
    return [imported]


def _is_open_beside_another(payment: Payment, mark: Mark, report: PaymentReport) -> bool:
    """An attempt can leave spares, and after a restore a cancelled one may be met first and take the charge's id.

    The payment that can still take money must hold the reference all the same, as a charge of its own.
    """
    charge = payment.find(mark.subject_id)
    return bool(charge and charge.provider_payment_id) and report.state not in ("unconfirmed", "canceled", "succeeded")


def _link(payment: Payment, sighting: Sighting, mark: Mark) -> list[PaymentEvent] | None:
    """Events that tie the payment to the charge that its mark names, or None if it cannot be that charge's."""
    report, charge = sighting.report, payment.find(mark.subject_id)
    if report.state == "unconfirmed":
        return None  # a spare, or one that no committed event allows to be confirmed
    if report.payment_id is None:
        # An export names only the provider's charge, which is ours if we are still waiting to learn its id.
        return [] if charge and charge.provider_payment_id and charge.is_open else None
    if charge is None:
        recovered = charges.ChargeRecovered(
            charge_id=mark.subject_id,
            reference=mark.reference or "",
            attempt=mark.attempt or 0,
            terms=_terms(sighting, report.amount, mark),
            provider_payment_id=report.payment_id,
            provider_time=report.created_at,
        )
        return [recovered]
    if charge.provider_payment_id is not None:
        return None
    key = charge.provider_key("confirm")
    return [charges.ChargeStarted(charge_id=charge.id, provider_payment_id=report.payment_id, provider_key=key)]


def _call_off_rivals(payment: Payment, mark: Mark, report: PaymentReport) -> list[PaymentEvent]:
    """The forgotten attempt may still take money, so no other that waits in the restored log may be sent."""
    if report.state not in ("requires_action", "processing", "authorized"):
        return []
    rivals = (charge for charge in payment.charges if charge.phase == "requested" and charge.id != mark.subject_id)
    return [event for charge in rivals for event in call_off(charge, "superseded")]


def _terms(sighting: Sighting, amount: int, mark: Mark | None) -> Terms:
    report = sighting.report
    return Terms(
        amount=amount,
        currency=report.currency,
        customer=mark.customer if mark else None,
        provider_customer=report.provider_customer,
        payment_method=report.payment_method,
        payer=sighting.payer,
        description=report.description,
        capture=not report.captures_later,
    )
