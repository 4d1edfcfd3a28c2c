"""What the provider's word means for a charge that a caller drives through the guard.

Its amount may change, and a decline does not end it: the caller, or a browser, may try another card.
"""

from collections.abc import Iterable
from datetime import datetime

from ledger.domain import ids
from ledger.domain.events import PaymentEvent, charges
from ledger.domain.evolve import evolve_all
from ledger.domain.guarded import REPLACED
from ledger.domain.payment import Charge, Payment
from ledger.domain.provider_states import PaymentReport, SessionReport
from ledger.domain.values import UNEXPLAINED_DECLINE, Digests, Terms


def follow_terms(charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    """No caller asked for the new terms in one call, so the object is handed to none again."""
    if charge.guard is None:
        return []
    customer = report.provider_customer or charge.terms.provider_customer
    shown = {"amount": report.amount, "currency": report.currency, "provider_customer": customer}
    if (terms := charge.terms.model_copy(update=shown)) == charge.terms:
        return []
    # On a hosted page it is the customer who changes the amount, as with a promotion code.
    digests = charge.guard.digests if charge.guard.session_id else Digests()
    return [charges.ChargeTermsChanged(charge_id=charge.id, terms=terms, digests=digests)]


def observe_decline(charge: Charge, report: PaymentReport, provider_key: str | None = None) -> list[PaymentEvent]:
    """`provider_key` names the confirm that got this answer."""
    guard = charge.guard
    if guard is None or not charge.is_open or charge.phase == "authorized":
        return []
    is_new = report.charge_id not in guard.declined_charge_ids if report.charge_id else charge.phase != "declined"
    if provider_key is None and is_new:
        provider_key = _declined_confirm(charge, report)
    answers = any(each.provider_key == provider_key and not each.failure for each in charge.forwards)
    if not (is_new or answers or charge.phase != "declined"):
        return []
    declined = charges.ChargeDeclined(
        charge_id=charge.id,
        failure=report.failure or UNEXPLAINED_DECLINE,
        card=report.card,
        provider_charge_id=report.charge_id,
        provider_key=provider_key if answers else None,
    )
    return [declined]


def _declined_confirm(charge: Charge, report: PaymentReport) -> str | None:
    """The latest confirm's key, if a decline that was only read can be no earlier one's, and is of its card.

    Otherwise a caller whose card is about to pay would be told for ever that it was declined.
    """
    if not charge.forwards or not all(each.failure for each in charge.forwards[:-1]):
        return None
    last = charge.forwards[-1]
    return last.provider_key if last.payment_method in (None, report.declined_method) else None


def observe_card(charge: Charge, report: PaymentReport | None) -> list[PaymentEvent]:
    """An answer in the caller's own `expand` rarely shows the card, so it is read once afterwards."""
    if not charge.lacks_card:
        return []
    return [charges.CardIdentified(charge_id=charge.id, card=report.card if report else None)]


def observe_session(charge: Charge, report: SessionReport) -> list[PaymentEvent]:
    """An open page's payment is left alone: only the page's end says that nobody can try it again."""
    if not (charge.is_open and charge.awaits_session):
        return []
    if report.state == "complete" and report.payment_id:
        return [link_session(charge, report.payment_id)]
    if report.state == "expired":
        reason = REPLACED if report.replaced else charge.cancel_reason or "expired"
        return [charges.ChargeCanceled(charge_id=charge.id, reason=reason)]
    if report.state == "free":
        return [charges.ChargeCanceled(charge_id=charge.id, reason="no_payment_required")]
    return []


def link_session(charge: Charge, payment_id: str) -> PaymentEvent:
    key = charge.provider_key("create")
    return charges.ChargeStarted(charge_id=charge.id, provider_payment_id=payment_id, provider_key=key)


def is_of_session(charge: Charge, report: PaymentReport) -> bool:
    """Whether the payment was made on this charge's own hosted page."""
    mark = charge.guard and charge.guard.session_mark
    return bool(mark and report.tag and report.tag.guard == mark)


def awaits_its_page(payment: Payment, report: PaymentReport) -> bool:
    """A restore can bring back a spare page, which bears the same mark. Only a page then knows its own payment."""
    pages = [charge for charge in payment.charges if is_of_session(charge, report)]
    return len(pages) > 1 and any(page.is_open and page.awaits_session for page in pages)


def end_failed_session(charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    """A complete page takes no other card. The report must be newer than the page's completion."""
    if not (charge.is_open and charge.guard and charge.guard.session_id and report.state == "declined"):
        return []
    return [charges.ChargeFailed(charge_id=charge.id, failure=report.failure or UNEXPLAINED_DECLINE)]


def recover_payable(
    payment: Payment, reports: Iterable[PaymentReport | SessionReport], ledger_id: str, now: datetime
) -> list[PaymentEvent]:
    """Objects that a forgotten caller may have been handed. Each holds its order until it is replaced.

    An order's are recorded together, so that a spare page is never the only one with its mark.
    """
    events: list[PaymentEvent] = []
    for report in reports:
        recovered = _recover(payment, report, ledger_id)
        payment = evolve_all(payment, recovered, now)
        events += recovered
        if isinstance(report, SessionReport) and (page := payment.find(report.session_id)):
            linked = observe_session(page, report)
            payment = evolve_all(payment, linked, now)
            events += linked
    return events


def _recover(payment: Payment, report: PaymentReport | SessionReport, ledger_id: str) -> list[PaymentEvent]:
    tag, is_session = report.tag, isinstance(report, SessionReport)
    object_id = report.session_id if isinstance(report, SessionReport) else report.payment_id
    if tag is None or object_id is None or payment.find(object_id):
        return []
    if isinstance(report, PaymentReport) and any(is_of_session(charge, report) for charge in payment.charges):
        return []
    # A webhook or a reconciliation may have brought back the page's payment first.
    known = payment.find(report.payment_id) if report.state == "complete" else None
    if known and known.recovered and known.guard and not known.session_id:
        return [charges.SessionOpened(charge_id=known.id, provider_session_id=object_id, mark=tag.guard or "")]
    events: list[PaymentEvent] = []
    if (named := payment.find(tag.subject_id)) and named.is_reservation:
        events.append(charges.ChargeCanceled(charge_id=named.id, reason="superseded"))
    recovered = charges.ChargeRecovered(
        charge_id=ids.recovered_charge_id(ledger_id, object_id) if named else tag.subject_id,
        reference=tag.reference or "",
        attempt=tag.attempt or 0,
        terms=Terms(amount=report.amount, currency=report.currency),
        provider_payment_id=None if is_session else object_id,
        guard=Digests(),
        provider_time=report.created_at,
    )
    events.append(recovered)
    if is_session:
        mark = tag.guard or ""
        events.append(charges.SessionOpened(charge_id=recovered.charge_id, provider_session_id=object_id, mark=mark))
    return events
