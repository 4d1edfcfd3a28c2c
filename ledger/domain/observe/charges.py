"""Which events a provider's word on a charge leads to.

Reports arrive late, twice and out of order, so each function here only ever moves a charge forward and yields
nothing for news that is old.
"""

from ledger.domain.events import PaymentEvent, charges
from ledger.domain.guarded import REPLACED
from ledger.domain.observe.following import follow
from ledger.domain.observe.guarded import follow_terms, observe_decline
from ledger.domain.observe.merging import find_twin, identify, merge, outranks
from ledger.domain.payment import Charge, Payment
from ledger.domain.provider_states import PaymentReport
from ledger.domain.reviews import ask_a_person, settle_reviews
from ledger.domain.values import UNEXPLAINED_DECLINE

# A declined payment can be confirmed again, so a payment can go round the three middle states unseen. Old news among
# them is corrected by the next read.
_PROGRESS = {"started": 0, "requires_action": 1, "processing": 1, "declined": 1, "authorized": 2}


def has_terms_of(charge: Charge, report: PaymentReport) -> bool:
    """Ids are derived, so after a restore a payment can bear a charge's id and have been made for another request."""
    terms, method = charge.terms, charge.terms.reusable_payment_method
    theirs = (report.amount, report.currency, report.tag and report.tag.customer, report.provider_customer)
    if theirs != (terms.amount, terms.currency, terms.customer, terms.provider_customer):
        return False
    if report.state != "succeeded" and report.captures_later == terms.capture:
        return False
    if report.state == "unconfirmed":
        return (report.payment_method, report.saves_payment_method) == (method, terms.save_payment_method)
    # A decline takes the method off the payment.
    return method is None or report.payment_method in (None, method)


def observe_payment(payment: Payment, charge_id: str, report: PaymentReport) -> list[PaymentEvent]:
    charge = payment.charge(charge_id)
    if charge.merged_into:
        return []
    if charge.phase == "succeeded":
        return identify(payment, charge, report)
    if report.state == "succeeded":
        return _succeeded(payment, charge, report)
    if charge.is_imported:
        return identify(payment, charge, report) or follow(charge, report)
    if not charge.is_open:
        return []
    if report.state == "canceled":
        settled = settle_reviews(charge, ("unknown_status", "amount_mismatch"), "The provider cancelled it.")
        return [*settled, _ended(charge, report)]
    if report.state == "unrecognised":
        evidence = f"The provider reports the status {report.provider_status!r}, which we do not know."
        return ask_a_person(charge, "unknown_status", evidence, "cancel")
    events = settle_reviews(charge, ("unknown_status",), f"The provider now reports it {report.state}.", final=False)
    if charge.guard:
        events += follow_terms(charge, report)
        if report.state == "declined":
            return events + observe_decline(charge, report)
    elif (report.amount, report.currency) != (charge.terms.amount, charge.terms.currency):
        evidence = _mismatch(charge.terms.amount, charge, report.amount, report)
        events += ask_a_person(charge, "amount_mismatch", evidence, "cancel")
    return events + _progress(charge, report)


def observe_unpaid(charge: Charge, before: Charge, report: PaymentReport) -> list[PaymentEvent]:
    """An export can call a debit paid that then failed. `before` is the paid charge as it stood before the read."""
    if charge.provider_charge_id not in (before.provider_charge_id, report.charge_id):
        return []  # another attempt has paid since
    standing = charge.amount_captured - charge.amount_refunded - charge.amount_disputed
    if not report.has_failed or standing <= charge.amount_reversed:
        return []
    return [
        charges.ChargeAdjusted(charge_id=charge.id, amount_captured=charge.amount_captured, amount_reversed=standing)
    ]


def observe_paid_again(payment: Payment, charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    """Another attempt has paid what a failed debit took back. The report must be a fresh read."""
    is_new_attempt = report.state == "succeeded" and report.charge_id not in (None, charge.provider_charge_id)
    if not (is_new_attempt and 0 < charge.amount_reversed == charge.amount_captured):
        return []
    events: list[PaymentEvent] = []
    if charge.provider_charge_id:
        if find_twin(payment, charge, report):
            return []  # the new attempt is on record by itself
        payment_id, attempt_id = report.payment_id or "", report.charge_id or ""
        events.append(
            charges.ChargeIdentified(charge_id=charge.id, provider_payment_id=payment_id, provider_charge_id=attempt_id)
        )
    restored = charges.ChargeAdjusted(
        charge_id=charge.id, amount_captured=report.amount_captured, amount_reversed=0, provider_time=report.captured_at
    )
    return [*events, restored]


def _succeeded(payment: Payment, charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    twin = find_twin(payment, charge, report)
    if twin and charge.is_imported and outranks(twin, charge):
        return observe_payment(payment, twin.id, report)
    events = settle_reviews(charge, ("unknown_status", "amount_mismatch"), "The provider took the money.")
    events += follow_terms(charge, report)
    events.append(
        charges.ChargeSucceeded(
            charge_id=charge.id,
            amount=report.amount_captured,
            currency=report.currency,
            provider_charge_id=report.charge_id,
            card=report.card,
            saved_payment_method=_saved(report),
            # The provider counts whole seconds, which could put the success before its request.
            provider_time=report.captured_at and max(report.captured_at, charge.created_at),
        )
    )
    if not charge.is_imported:
        events += _surprises(charge, report)
    for_twin, for_survivor = merge(twin, charge.id) if twin else ([], [])
    return for_twin + events + for_survivor


def _surprises(charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    """Reviews of a success that is not what we asked for."""
    events = []
    expected = charge.amount_to_capture or charge.terms.amount
    # What a caller of the guard captures is its own business.
    if charge.guard is None and (report.amount_captured, report.currency) != (expected, charge.terms.currency):
        evidence = _mismatch(expected, charge, report.amount_captured, report)
        events += ask_a_person(charge, "amount_mismatch", evidence, "accept")
    if charge.is_dead or charge.revived:
        evidence = "The provider took the money of a charge that was recorded as failed or cancelled."
        events += ask_a_person(charge, "late_success", evidence, "accept")
    return events


def _progress(charge: Charge, report: PaymentReport) -> list[PaymentEvent]:
    is_same = report.state == charge.phase and (charge.phase != "requires_action" or report.voucher == charge.voucher)
    if is_same or _PROGRESS.get(report.state, -1) < _PROGRESS[charge.phase]:
        return []
    match report.state:
        case "requires_action":
            return [charges.ChargeActionRequired(charge_id=charge.id, voucher=report.voucher)]
        case "processing":
            return [charges.ChargeProcessing(charge_id=charge.id)]
        case "declined":
            failure = report.failure or UNEXPLAINED_DECLINE
            return [charges.ChargeDeclined(charge_id=charge.id, failure=failure, card=report.card)]
        case _:
            authorized = charges.ChargeAuthorized(
                charge_id=charge.id,
                provider_charge_id=report.charge_id,
                card=report.card,
                saved_payment_method=_saved(report),
            )
            return [authorized]


def _ended(charge: Charge, report: PaymentReport) -> PaymentEvent:
    if charge.guard and (reason := REPLACED if report.replaced else charge.cancel_reason):
        return charges.ChargeCanceled(charge_id=charge.id, reason=reason)
    if failure := charge.failure or (report.failure if charge.cancel_reason is None else None):
        return charges.ChargeFailed(charge_id=charge.id, failure=failure)
    reason = charge.cancel_reason or report.cancel_reason or "canceled_at_provider"
    return charges.ChargeCanceled(charge_id=charge.id, reason=reason)


def _saved(report: PaymentReport) -> str | None:
    return report.payment_method if report.saves_payment_method else None


def _mismatch(asked: int, charge: Charge, reported: int, report: PaymentReport) -> str:
    return (
        f"We asked for {asked} {charge.terms.currency} and the provider reports {reported} {report.currency}"
        " (minor units)."
    )
