"""Recording a provider payment that the log may not know: other code's, or our own from before a restore."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from ledger.domain import ids
from ledger.domain.events import PaymentEvent, charges
from ledger.domain.evolve import evolve_all
from ledger.domain.observe.charges import has_terms_of, observe_payment
from ledger.domain.observe.following import is_under_way
from ledger.domain.observe.guarded import awaits_its_page, is_of_session, link_session
from ledger.domain.observe.merging import find_twin
from ledger.domain.payment import Charge, Payment
from ledger.domain.provider_states import OwnershipTag, PaymentReport, SessionReport
from ledger.domain.values import Digests, Terms


@dataclass(frozen=True, slots=True)
class ObservedPayment:
    """A payment seen at the provider or in its export, with what the shop's own data says of it."""

    report: PaymentReport
    source: Literal["export", "provider"] = "provider"
    reference: str | None = None
    payer: str | None = None

    @property
    def provider_id(self) -> str:
        return self.report.charge_id or self.report.payment_id or ""


def own_tag(report: PaymentReport | SessionReport, ledger_id: str) -> OwnershipTag | None:
    """The report's tag, if this ledger made it. Checking the derivation rules out a tag that was edited."""
    tag = report.tag
    if tag is None or tag.reference is None or tag.attempt is None:
        return None
    return tag if tag.subject_id == ids.charge_id(ledger_id, tag.reference, tag.attempt) else None


def home_stream(observed: ObservedPayment, ledger_id: str, owner: str | None) -> str:
    """Where the payment belongs. `owner` is the stream that holds its payment id, or else its charge id."""
    if tag := own_tag(observed.report, ledger_id):
        return ids.payment_stream(tag.reference or "")
    if owner:
        return owner
    if observed.reference:
        return ids.payment_stream(observed.reference)
    return ids.unreferenced_stream(observed.provider_id)


def find_charge(payment: Payment, report: PaymentReport) -> Charge | None:
    return payment.find(report.payment_id) or payment.find(report.charge_id)


def adopt(payment: Payment, observed: ObservedPayment, ledger_id: str, now: datetime) -> list[PaymentEvent]:
    """Adds only what is new, so seeing a payment twice changes nothing."""
    report = observed.report
    tag = own_tag(report, ledger_id)
    if observed.source == "export" and report.state != "succeeded" and (tag or find_charge(payment, report)):
        return []  # an export is of unknown age, so it says nothing of how an open charge stands now
    if tag and (own := _own_charge(payment, report)):
        return observe_payment(payment, own.id, report)
    if tag and awaits_its_page(payment, report):
        return []
    if tag and _may_link(payment, report) and (link := _link(payment, observed, tag, ledger_id)):
        return [link, *observe_payment(evolve_all(payment, [link], now), link.charge_id, report)]
    if known := find_charge(payment, report):
        return observe_payment(payment, known.id, report)
    charge_id = ids.imported_charge_id(ledger_id, observed.provider_id)
    is_paid = report.state == "succeeded"
    # A charge whose payment was tried again goes by the provider's newer id.
    if not (is_paid or is_under_way(report)) or payment.find(charge_id):
        return []
    facts = {
        "charge_id": charge_id,
        "reference": tag.reference if tag else observed.reference,
        "terms": _terms(observed, report.amount_captured if is_paid else report.amount, tag),
        "provider_payment_id": report.payment_id,
        "provider_charge_id": report.charge_id,
        "card": report.card,
        "source": observed.source,
        "provider_time": report.created_at,
    }
    if is_paid:
        return [charges.ChargeImported.model_validate(facts)]
    return [charges.OpenChargeImported.model_validate(facts | {"state": report.state})]


def _own_charge(payment: Payment, report: PaymentReport) -> Charge | None:
    own = (charge for charge in payment.charges if charge.provider_payment_id and not charge.is_imported)
    return next((charge for charge in own if charge.provider_payment_id == report.payment_id), None)


def _may_link(payment: Payment, report: PaymentReport) -> bool:
    """An export with no tags brings in our own payment as other code's. Its success merges the two.

    Two imports of it are first merged with each other. A merge would forget a refund that an earlier release has sent.
    """
    if (imported := payment.find(report.payment_id)) is None:
        return True
    is_only = find_twin(payment, imported, report) is None
    return report.state == "succeeded" and is_only and not any(refund.provider_key for refund in imported.refunds)


def _link(payment: Payment, observed: ObservedPayment, tag: OwnershipTag, ledger_id: str) -> PaymentEvent | None:
    """The event that ties a payment of ours to the charge that its tag names, or else makes it a charge of its own."""
    report, named = observed.report, payment.find(tag.subject_id)
    # An unconfirmed payment is a spare. An export that names only a charge cannot show which payment made it.
    if report.state == "unconfirmed" or report.payment_id is None:
        return None
    if page := next((charge for charge in payment.charges if is_of_session(charge, report)), None):
        if not (report.state == "succeeded" or is_under_way(report)):
            return None  # the page may take another card, or has ended, and only it can say which
        if page.provider_payment_id is None:
            return link_session(page, report.payment_id)
    is_unstarted = named and named.provider_payment_id is None and not (named.guard or tag.guard)
    if named and is_unstarted and has_terms_of(named, report):
        key = named.provider_key("confirm")
        return charges.ChargeStarted(charge_id=named.id, provider_payment_id=report.payment_id, provider_key=key)
    if named and report.state == "canceled":
        return None
    return charges.ChargeRecovered(
        charge_id=ids.recovered_charge_id(ledger_id, report.payment_id) if named else tag.subject_id,
        reference=tag.reference or "",
        attempt=tag.attempt or 0,
        terms=_terms(observed, report.amount, tag),
        provider_payment_id=report.payment_id,
        guard=Digests() if tag.guard else None,
        provider_time=report.created_at,
    )


def _terms(observed: ObservedPayment, amount: int, tag: OwnershipTag | None) -> Terms:
    report = observed.report
    return Terms(
        amount=amount,
        currency=report.currency,
        customer=tag.customer if tag else _foreign_customer(observed),
        provider_customer=report.provider_customer,
        payment_method=report.payment_method,
        payer=observed.payer,
        description=report.description,
        invoice=report.invoice,
        capture=not report.captures_later,
    )


def _foreign_customer(observed: ObservedPayment) -> str | None:
    """Another ledger on the account has named its payer. A digest is that ledger's own, and tells us nothing."""
    tag = observed.report.tag
    if observed.source == "provider" and tag and tag.customer and not tag.customer.startswith("digest_"):
        return ids.foreign_customer(tag.customer)
    return None
