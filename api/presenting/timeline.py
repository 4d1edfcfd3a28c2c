"""A payment's events as sentences."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, assert_never, cast

from api.presenting.display import money
from api.presenting.labels import REVIEW_KINDS, Tone, dispute_status, evidence, plain, refund_delay, review_choice
from ledger.books.postings import postings_of
from ledger.domain.events import PaymentEvent, charges, reviews
from ledger.domain.events import refunds as refund_events
from ledger.domain.events.books import BalanceEntryRecorded, PostingCorrected
from ledger.domain.events.disputes import DisputeRecorded
from ledger.domain.payment import Charge, Payment
from ledger.domain.values import Card
from ledger.store.records import Recorded
from projections.engine.changes import apply

_CALLS = {
    "create": "set up the payment",
    "confirm": "charge the card",
    "capture": "capture the hold",
    "cancel": "cancel the payment",
    "refund": "make the refund",
    "look": "say how the payment stands",
}
_SILENCES = {
    "timeout": "The call timed out.",
    "connection_lost": "The connection was lost.",
    "unreadable_answer": "Its answer could not be read.",
}
_CANCEL_REASONS = {
    "requested": None,
    "already_paid": "Another charge had paid for the order.",
    "superseded": "An earlier payment for the same reference turned up at the provider.",
    "replaced": "A later request for the same order took its place.",
    "abandoned": "Its caller got no answer, and did not ask again.",
    "no_payment_required": "The customer completed the page with nothing to pay.",
    "expired": "Its time ran out.",
    "review": "A person decided so in a review.",
    "hold_expired": "The hold ran out before it was captured.",
    "canceled_at_provider": "It was cancelled at the provider.",
}


class Sentence(NamedTuple):
    text: str
    note: str | None = None
    tone: Tone = "plain"


class TimelineEntry(NamedTuple):
    recorded: Recorded
    charge: Charge  # as it stood after the event
    sentence: Sentence


def timeline(history: Sequence[Recorded], fees: Sequence[Recorded] = ()) -> Iterator[TimelineEntry]:
    """`history` is one stream's, from its start. `fees` are the events of the books that posted its fees."""
    payment = Payment(history[0].stream)
    for recorded in history:
        payment, change = apply(payment, recorded)
        event = cast(PaymentEvent, change.event)
        charge = payment.charge(event.charge_id)
        yield TimelineEntry(recorded, charge, _sentence(event, recorded.actor, charge))
    for recorded in fees:
        fee = cast(BalanceEntryRecorded | PostingCorrected, recorded.decode())
        charge = next(each for each in payment.charges if fee.charge_id in (each.id, each.merged_from))
        yield TimelineEntry(recorded, charge, _fee(fee))


def _sentence(event: PaymentEvent, who: str, charge: Charge) -> Sentence:
    if isinstance(event, charges.ChargeOpening):
        return _opening(event, who)
    if isinstance(event, charges.ChargeChange):
        return _change(event, who, charge)
    if isinstance(event, reviews.ReviewOpened):
        return Sentence(f"A review was opened. {REVIEW_KINDS[event.kind]}.", evidence(event.evidence), "warn")
    if isinstance(event, reviews.ReviewResolved):
        kind = next(review.kind for review in charge.reviews if review.id == event.review_id)
        if event.choice:
            return Sentence(f"{who} resolved the review: {review_choice(kind, event.choice).lower()}.", event.reason)
        if kind == "refund_approval":
            return Sentence("The refund no longer waits for approval.", event.reason)
        return Sentence("The provider's later word settled the review.", event.reason)
    return _refund_or_dispute(event, who, charge)


def _opening(event: charges.ChargeOpening, who: str) -> Sentence:
    amount = money(event.terms.amount, event.terms.currency)
    match event:
        case charges.ChargeRequested() if event.guard:
            asked = f"a payment of {amount}" if event.terms.amount else "a Checkout page"
            return Sentence(f"{who} asked for {asked}, through the guard.", tone="info")
        case charges.ChargeRequested():
            flags = ", ".join(f"{name} = {value}" for name, value in event.flags.items())
            verb = "charge" if event.terms.capture else "hold"
            return Sentence(f"{who} asked to {verb} {amount}.", f"Flags: {flags}." if flags else None, "info")
        case charges.ChargeImported():
            source = "an export" if event.source == "export" else "the provider's records"
            note = f"Recorded from {source} by {who}."
            return Sentence(f"Code outside this ledger charged {amount} to {_card(event.card)}.", note, "good")
        case charges.OpenChargeImported():
            what = {"processing": "a pending payment", "authorized": "a hold", "requires_action": "a voucher"}
            note = "No money has moved yet. The order cannot be charged again while this is open."
            return Sentence(f"Code outside this ledger has {what[event.state]} of {amount}.", note, "info")
        case charges.ChargeRecovered():
            note = "The ledger had made it, and forgot it when its database was restored."
            return Sentence(f"A payment of {amount} was found at the provider.", note, "warn")


def _change(event: charges.ChargeChange, who: str, charge: Charge) -> Sentence:
    match event:
        case charges.ChargeStarted():
            note = f"Only {event.provider_payment_id} may be confirmed, and it can succeed only once."
            return Sentence("The provider set up the payment.", note)
        case charges.SessionOpened():
            return Sentence("The provider opened a Checkout page.", f"Only {event.provider_session_id} is handed out.")
        case charges.ChargeTermsChanged():
            return Sentence(f"The terms changed. It is now for {money(event.terms.amount, event.terms.currency)}.")
        case charges.CallForwarded():
            return Sentence(f"{who} asked to {_CALLS[event.operation]}, through the guard.", tone="info")
        case charges.CardIdentified():
            return Sentence(f"It was paid with {_card(event.card)}." if event.card else "The provider shows no card.")
        case charges.ChargeActionRequired(voucher=True):
            return Sentence("The customer was given a voucher to pay in cash.", tone="info")
        case charges.ChargeActionRequired():
            return Sentence("The bank asked the customer to confirm, as with 3-D Secure.", tone="info")
        case charges.ChargeProcessing():
            return Sentence("The provider is processing the payment, and has no verdict yet.")
        case charges.ChargeAuthorized():
            amount = money(charge.terms.amount, charge.currency)
            return Sentence(f"The bank held {amount} on {_card(event.card)}.", "No money has moved.", "info")
        case charges.CaptureRequested():
            return Sentence(f"{who} asked to capture {money(event.amount, charge.currency)}.", event.reason, "info")
        case charges.ChargeSucceeded():
            note = "That settles the unanswered call: this one payment went through, and no second was made."
            text = f"The provider charged {money(event.amount, event.currency)} to {_card(charge.card)}."
            return Sentence(text, note if charge.unanswered_calls else None, "good")
        case charges.ChargeAdjusted():
            captured = f"The provider's entries show {money(event.amount_captured, charge.currency)} captured."
            if not event.amount_reversed:
                return Sentence(captured)
            return Sentence(f"The bank took {money(event.amount_reversed, charge.currency)} back.", captured, "bad")
        case charges.ChargeDeclined():
            code = plain(event.failure.decline_code or event.failure.code)
            return Sentence(f"The payment was declined: {code}.", event.failure.message, "bad")
        case charges.ChargeFailed():
            note = f"{event.failure.message} The order can be charged again."
            return Sentence("The attempt was closed as failed. No money moved.", note, "bad")
        case charges.CancelRequested():
            return Sentence(f"{who} asked to cancel.", _CANCEL_REASONS.get(event.reason, event.reason), "info")
        case charges.CancelRefused():
            return Sentence("The provider cannot cancel the voucher.", "It can be paid until it expires.", "warn")
        case charges.ChargeCanceled():
            return Sentence(
                "The charge was cancelled. No money moved.", _CANCEL_REASONS.get(event.reason, event.reason)
            )
        case charges.ProviderCallUnanswered():
            code, _, message = event.cause.partition(": ")
            cause = _SILENCES.get(code, f"Cause: {plain(code).replace('http', 'HTTP')}.")
            cause = f"{cause} {message}".strip()
            text = f"We asked the provider to {_CALLS[event.operation]}, and the answer never came."
            return Sentence(text, f"{cause} That is not a failure, so the ledger finds out what happened.", "warn")
        case charges.ProviderKeyRenewed():
            note = "It is the same payment, so it cannot charge twice."
            return Sentence(f"We will ask again to {_CALLS[event.operation]}, under a new key.", note)
        case charges.RefreshRequested():
            return Sentence(f"{who} asked for a fresh look at the provider.")
        case charges.ChargeRefreshed():
            return Sentence("We looked at the provider, and the record is up to date.")
        case charges.WatchEnded():
            why = "It has been open for a month." if event.cause == "too_old" else "The provider does not know it."
            return Sentence("We stopped asking the provider about this payment.", why, "warn")
        case charges.ChargeIdentified():
            return Sentence(
                f"The provider knows it as both {event.provider_payment_id} and {event.provider_charge_id}."
            )
        case charges.ChargeMerged():
            return Sentence("This imported charge was on record twice.", f"It is now {event.into_charge_id}.")
        case charges.ChargeKept():
            note = f"Its duplicate, {event.duplicate_charge_id}, is the one to be refunded."
            return Sentence("A cleanup kept this charge as the one that pays.", note)
        case charges.ChargeReleased():
            note = f"It will not refund {event.duplicate_charge_id} after all."
            return Sentence("A cleanup no longer rests on this charge.", note)
        case charges.DismissalUndone():
            return Sentence(f"{who} took back the word that this is not a duplicate.", event.reason)
        case charges.DuplicateDismissed():
            return Sentence(f"{who} marked this as not a duplicate.", event.reason)
        case _:
            assert_never(event)


def _refund_or_dispute(event: refund_events.RefundEvent | DisputeRecorded, who: str, charge: Charge) -> Sentence:
    match event:
        case refund_events.RefundRequested():
            reason = f" ({plain(event.reason)})" if event.reason else ""
            return Sentence(f"{who} asked to refund {money(event.amount, event.currency)}{reason}.", event.note, "info")
        case refund_events.RefundStarted():
            return Sentence("The refund was cleared to go to the provider.")
        case refund_events.RefundResent():
            return Sentence("The provider showed no such refund, so it was cleared to go again under the same key.")
        case refund_events.RefundFound():
            note = "Ours, from before the database was restored." if event.forgotten else "Made outside this ledger."
            return Sentence(f"The provider has a refund of {money(event.amount, event.currency)}.", note, "info")
        case refund_events.RefundAccepted():
            return Sentence("The provider accepted the refund, and has no verdict yet.")
        case refund_events.ChargeRefunded():
            unanswered = charge.refund(event.refund_id).unanswered_calls
            note = "That settles the unanswered call: this one refund went through, and no second was made."
            text = f"The provider refunded {money(event.amount, event.currency)}."
            return Sentence(text, note if unanswered else None, "good")
        case refund_events.RefundDelayed():
            return Sentence("The provider is keeping the refund pending.", refund_delay(event.reason), "warn")
        case refund_events.RefundTraced():
            return Sentence(f"The bank can trace the refund by its reference (ARN): {event.bank_reference}.")
        case refund_events.RefundFailed():
            return Sentence("The refund failed, and its amount can be refunded again.", event.failure.message, "bad")
        case refund_events.RefundReclassified():
            note = "It released the part of a hold that was not captured, or reversed the payment."
            return Sentence("What the provider lists as a refund was not one.", note)
        case refund_events.RefundedTotalImported():
            return Sentence(f"An export shows {money(event.total, event.currency)} refunded in all.", tone="good")
        case DisputeRecorded():
            funds = "The bank has withdrawn the money." if event.funds_withdrawn else "The money is still ours."
            if event.part_withdrawn:
                funds = f"The bank has withdrawn {money(event.part_withdrawn, event.currency)}."
            reason = f"Reason: {plain(event.reason)}. " if event.reason else ""
            text = f"A dispute over {money(event.amount, event.currency)}: {dispute_status(event.status)}."
            return Sentence(text, reason + funds, "bad" if event.funds_withdrawn else "warn")
        case _:
            assert_never(event)


def _fee(event: BalanceEntryRecorded | PostingCorrected) -> Sentence:
    inflow = sum(posting.inflow for posting in postings_of(event) if posting.account == "fees")
    amount = money(abs(inflow), event.currency)
    cause = event.kind if isinstance(event, BalanceEntryRecorded) else None
    what = f" for the {cause}" if cause in ("charge", "refund", "dispute") else ""
    return Sentence(f"The provider {'gave back' if inflow > 0 else 'took'} a fee of {amount}{what}.")


def _card(card: Card | None) -> str:
    return (
        f"the {plain(card.brand).title() if card.brand else 'card'} ending in {card.last4}"
        if card and card.last4
        else "the card"
    )
