"""The rules that the ledger's own decisions must have kept, judged from the log alone.

What the provider did is never a fault. A second capture of one order, a refund past the total or a success after
we gave up must be recorded as it happened; those show as duplicates and reviews.
"""

from ledger.books.postings import postings_of
from ledger.domain import ids
from ledger.domain.events import PaymentEvent, books, charges, operations
from ledger.domain.events import refunds as refund_events
from ledger.domain.payment import Charge, Payment
from projections.audit.faults import Fault
from projections.engine.changes import Change


class Rules:
    def __init__(self) -> None:
        self.ledger_id: str | None = None

    def check(self, change: Change) -> None:
        if broken := self._broken(change) or _misposted(change):
            raise Fault("rules", change.recorded.position, broken)

    def _broken(self, change: Change) -> str | None:
        recorded, event, before, after, payment = change
        if self.ledger_id is None:
            if not isinstance(event, operations.LedgerOpened):
                return "The log must begin with LedgerOpened."
            self.ledger_id = event.ledger_id
        elif isinstance(event, operations.LedgerOpened):
            return "The ledger was opened a second time."
        elif payment is None or after is None:
            if isinstance(event, PaymentEvent):
                return f"{recorded.type} lies outside any payment's stream."
        elif before is not None:
            return _broken_by_step(event, before)
        elif payment.charges.get(after.id) is not payment.charges[-1]:
            return f"{after.id} was opened a second time."
        elif isinstance(event, charges.ChargeRequested):
            return _broken_by_request(event, payment, self.ledger_id)
        return None


def _misposted(change: Change) -> str | None:
    """Postings are worked out from the charge's state. Here they must be the amount that the event itself states."""
    match event := change.event:
        case charges.ChargeSucceeded():
            stated = "sales", event.amount, event.currency
        case charges.ChargeImported():
            stated = "sales", event.terms.amount, event.terms.currency
        case refund_events.ChargeRefunded():
            stated = "refunds", event.already_counted - event.amount, event.currency
        case refund_events.RefundedTotalImported():
            stated = "refunds", -event.amount, event.currency
        case books.BalanceEntryRecorded() if event.kind != "fee":
            stated = "fees", -event.fee, event.currency
        case _:
            return None
    account, amount, currency = stated
    posted = sum(p.inflow for p in postings_of(event, change.before, change.after) if p.account == account)
    return None if posted == amount else f"It posts {posted} to {account}, and states {amount} {currency}."


def _broken_by_request(event: charges.ChargeRequested, payment: Payment, ledger_id: str) -> str | None:
    if payment.stream != ids.payment_stream(event.reference):
        return "A charge was requested outside its reference's stream."
    if event.charge_id != ids.charge_id(ledger_id, event.reference, event.attempt):
        return "The charge's id is not the one that its reference and attempt give."
    if event.terms.amount <= 0 and not event.guard:  # a hosted page's amount comes from the provider
        return "A charge was requested for an amount that is not positive."
    if live := payment.rivals(payment.charges[-1]):
        return f"A second charge was requested for a reference while {live[0].id} was live."
    return None


def _broken_by_step(event: object, charge: Charge) -> str | None:
    match event:
        case charges.ChargeStarted() if charge.provider_payment_id:
            return f"{charge.id} was started on a second payment at the provider."
        case charges.SessionOpened() if charge.session_id or (charge.provider_payment_id and not charge.recovered):
            return f"{charge.id} was given a second object at the provider."
        case charges.ChargeSucceeded() | charges.ChargeAuthorized() if (
            not charge.is_imported and not charge.provider_payment_id
        ):
            return f"{charge.id} went through with no ChargeStarted to allow the call."
        case charges.ChargeSucceeded() if charge.phase == "succeeded":
            return f"The capture of {charge.id} was booked twice."
        case charges.ChargeFailed() | charges.ChargeCanceled() if charge.phase == "succeeded":
            return f"{charge.id} had taken the money, and was then ended so as to free its reference."
        case charges.CaptureRequested() if charge.phase != "authorized" or not 0 < event.amount <= charge.terms.amount:
            return f"A capture of {event.amount} was accepted that no hold on {charge.id} covered."
        case refund_events.RefundRequested() if charge.find_refund(event.refund_id):
            return f"{event.refund_id} was requested twice."
        case refund_events.RefundRequested() if event.currency != charge.currency:
            return f"A refund in {event.currency} was accepted on a charge in {charge.currency}."
        case refund_events.RefundRequested() if not 0 < event.amount <= charge.amount_left:
            return f"A refund of {event.amount} was accepted when {charge.amount_left} of {charge.id} was left."
        case refund_events.RefundStarted() if charge.refund(event.refund_id).provider_key:
            return f"{event.refund_id} was allowed to be sent a second time."
        case refund_events.RefundStarted() if charge.awaits_approval(charge.refund(event.refund_id)):
            return f"{event.refund_id} was allowed to be sent before it was approved."
    return None
