"""How each event changes a payment. Events are facts, so nothing here refuses."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Protocol, TypeVar, assert_never

from ledger.domain import ids
from ledger.domain.events import PaymentEvent, charges, refunds, reviews
from ledger.domain.events.disputes import DisputeRecorded
from ledger.domain.guarded import Forward, Guarded
from ledger.domain.payment import Charge, Dismissal, Dispute, Payment, Refund, Refunds, Review

_UNDER_WAY = (charges.ChargeActionRequired, charges.ChargeProcessing, charges.ChargeAuthorized)


def evolve(
    payment: Payment, event: PaymentEvent, occurred_at: datetime, recorded_at: datetime, actor: str | None = None
) -> Payment:
    if isinstance(event, charges.ChargeOpening):
        return Payment(payment.stream, payment.version + 1, payment.charges.add(_open(event, occurred_at)), recorded_at)
    before = payment.charge(event.charge_id)
    if isinstance(event, charges.ChargeChange):
        charge = _change_charge(before, event, occurred_at)
    elif isinstance(event, reviews.ReviewEvent):
        charge = _change_reviews(before, event, occurred_at)
    elif isinstance(event, DisputeRecorded):
        charge = _change_disputes(before, event, occurred_at, recorded_at)
    else:
        charge = _change_refunds(before, event, occurred_at, actor)
    for refund in charge.refunds_changed_from(before):
        charge = _with(charge, refund._replace(updated_at=recorded_at))
    return Payment(payment.stream, payment.version + 1, payment.charges.put(charge), recorded_at)


def evolve_all(payment: Payment, events: Iterable[PaymentEvent], now: datetime, actor: str | None = None) -> Payment:
    """The payment as it will be once these new events are stored."""
    for event in events:
        payment = evolve(payment, event, event.occurred_at(now), now, actor)
    return payment


def _open(event: charges.ChargeOpening, at: datetime) -> Charge:
    common = (event.terms, event.terms.currency, at)
    match event:
        case charges.ChargeRequested():
            flags, lane = tuple(event.flags.items()), event.lane or "charges"
            guard = Guarded(event.guard, at) if event.guard else None
            return Charge(
                event.charge_id, event.reference, event.attempt, *common, "requested", flags, lane, guard=guard
            )
        case charges.ChargeRecovered():
            charge = Charge(event.charge_id, event.reference, event.attempt, *common, "started")
            guard = Guarded(event.guard, at) if event.guard else None
            return charge._replace(provider_payment_id=event.provider_payment_id, guard=guard, recovered=True)
        case charges.ChargeImported() | charges.OpenChargeImported():
            phase = event.state if isinstance(event, charges.OpenChargeImported) else "succeeded"
            return Charge(
                event.charge_id,
                event.reference,
                None,
                *common,
                phase,
                # Only a payment of this ledger's own names the shop's customer.
                adopted=event.source == "provider" and not ids.is_own_customer(event.terms.customer),
                provider_payment_id=event.provider_payment_id,
                provider_charge_id=event.provider_charge_id,
                card=event.card,
                amount_captured=event.terms.amount if phase == "succeeded" else 0,
                voucher=phase == "requires_action",
            )


def _change_charge(charge: Charge, event: charges.ChargeChange, at: datetime) -> Charge:
    if charge.phase == "failed" and isinstance(event, _UNDER_WAY):
        charge = charge._replace(failure=None, watch_ended=None)  # other code has tried its payment again
    if charge.guard and isinstance(event, _UNDER_WAY) and charge.amount_to_capture is None:
        charge = charge._replace(failure=None)  # another card is being tried
    if charge.guard:
        charge = charge._replace(guard=_change_guarded(charge, charge.guard, event, at))
    match event:
        case charges.SessionOpened():
            return charge if charge.provider_payment_id else charge._replace(phase="started")
        case charges.ChargeTermsChanged():
            return charge._replace(terms=event.terms, currency=event.terms.currency)
        case charges.CallForwarded():
            forward = Forward(
                event.operation, event.provider_key, event.digest, event.caller_key, at, event.payment_method
            )
            return charge._replace(forwards=(*charge.forwards, forward), watch_ended=None)
        case charges.CardIdentified():
            return charge._replace(card=event.card)
        case charges.ChargeStarted():
            return charge._replace(
                phase="started", provider_payment_id=event.provider_payment_id, revived=charge.is_dead
            )
        case charges.ChargeSucceeded():
            # Other code may have tried its payment again, and then another of the provider's charges has paid.
            earlier_id = None if charge.is_imported and charge.phase != "authorized" else charge.provider_charge_id
            return charge._replace(
                phase="succeeded",
                amount_captured=event.amount,
                currency=event.currency,
                provider_charge_id=event.provider_charge_id or earlier_id,
                card=event.card or (None if charge.guard and charge.phase != "authorized" else charge.card),
                saved_payment_method=event.saved_payment_method or charge.saved_payment_method,
                failure=None,
                cancel_reason=None,
            )
        case charges.ChargeAdjusted():
            return charge._replace(amount_captured=event.amount_captured, amount_reversed=event.amount_reversed)
        case charges.ChargeActionRequired():
            return charge._replace(phase="requires_action", voucher=event.voucher, cancel_refused=False)
        case charges.ChargeProcessing():
            return charge._replace(phase="processing")
        case charges.ChargeAuthorized():
            return charge._replace(
                phase="authorized",
                provider_charge_id=event.provider_charge_id,
                card=event.card,
                saved_payment_method=event.saved_payment_method,
            )
        case charges.CaptureRequested():
            return charge._replace(amount_to_capture=event.amount)
        case charges.ChargeDeclined():
            forwards = tuple(
                each._replace(failure=event.failure, declined_charge_id=event.provider_charge_id)
                if each.provider_key == event.provider_key
                else each
                for each in charge.forwards
            )
            card = event.card or charge.card
            return charge._replace(phase="declined", failure=event.failure, card=card, forwards=forwards)
        case charges.ChargeFailed():
            return charge._replace(phase="failed", failure=event.failure, cancel_reason=None)
        case charges.CancelRequested():
            return charge._replace(cancel_reason=event.reason)
        case charges.CancelRefused():
            return charge._replace(cancel_refused=True, cancel_reason=None, failure=None)
        case charges.ChargeCanceled():
            return charge._replace(phase="canceled", cancel_reason=event.reason)
        case charges.ProviderCallUnanswered(refund_id=str(refund_id)):
            refund = charge.refund(refund_id)
            spent = refund.key_spent or event.key_spent
            return _with(charge, refund._replace(unanswered_calls=refund.unanswered_calls + 1, key_spent=spent))
        case charges.ProviderCallUnanswered():
            return charge._replace(unanswered_calls=charge.unanswered_calls + 1)
        case charges.ProviderKeyRenewed():
            return charge._replace(renewed_keys=(*charge.renewed_keys, event.operation), key_renewed_at=at)
        case charges.RefreshRequested():
            return charge._replace(
                refreshes_requested=charge.refreshes_requested + 1,
                refresh_requested_at=at,
                key_renewed_at=None,
                merged_from=event.merged_charge_id or charge.merged_from,
            )
        case charges.WatchEnded():
            return charge._replace(watch_ended=event.cause)
        case charges.ChargeRefreshed():
            return charge._replace(refreshes_done=event.requests)
        case charges.ChargeIdentified():
            return charge._replace(
                provider_payment_id=event.provider_payment_id, provider_charge_id=event.provider_charge_id
            )
        case charges.ChargeMerged():
            return Charge(
                charge.id,
                charge.reference,
                None,
                charge.terms,
                charge.currency,
                charge.created_at,
                "canceled",
                cancel_reason="merged",
                merged_into=event.into_charge_id,
                dismissal=charge.dismissal,
                refunds=Refunds(r for r in charge.refunds if r.phase == "failed" and not r.provider_refund_id),
            )
        case charges.ChargeKept():
            return charge._replace(kept=charge.kept + 1)
        case charges.ChargeReleased():
            return charge._replace(kept=charge.kept - 1)
        case charges.DismissalUndone():
            return charge._replace(dismissal=None)
        case charges.DuplicateDismissed():
            return charge._replace(dismissal=Dismissal(event.group_id, event.reason, event.beside_charge_id))
        case _:
            assert_never(event)


def _change_guarded(charge: Charge, guard: Guarded, event: charges.ChargeChange, at: datetime) -> Guarded:
    match event:
        case charges.SessionOpened():
            return guard._replace(session_id=event.provider_session_id, session_mark=event.mark, touched_at=at)
        case charges.ChargeStarted() if guard.session_id is None:
            return guard._replace(touched_at=at)
        case charges.ChargeTermsChanged():
            return guard._replace(digests=event.digests)
        case charges.CallForwarded():
            return guard._replace(touched_at=at)
        case charges.ChargeDeclined(provider_charge_id=str(declined)):
            return guard._replace(declined_charge_ids=(*guard.declined_charge_ids, declined))
        case charges.ChargeSucceeded():
            # News may come late, and an old payment must not pass for a recent one.
            lacks_card = not (event.card or (charge.phase == "authorized" and charge.card))
            return guard._replace(paid_at=event.provider_time or guard.touched_at, lacks_card=lacks_card)
        case charges.CardIdentified():
            return guard._replace(lacks_card=False)
    return guard


def _change_disputes(charge: Charge, event: DisputeRecorded, at: datetime, recorded_at: datetime) -> Charge:
    opened = next((known.created_at for known in charge.disputes if known.id in (event.dispute_id, event.replaces)), at)
    others = tuple(known for known in charge.disputes if known.id != event.replaces)
    return charge._replace(disputes=_put(others, replace(Dispute.of(event), created_at=opened, updated_at=recorded_at)))


def _change_refunds(charge: Charge, event: refunds.RefundEvent, at: datetime, actor: str | None) -> Charge:
    match event:
        case refunds.RefundRequested():
            refund = Refund(
                event.refund_id,
                event.amount,
                at,
                "requested",
                event.reason,
                event.note,
                reference=event.reference,
                kept_charge_id=event.kept_charge_id,
                twin_charge_ids=event.twin_charge_ids or (),
                actor=actor,
                on_behalf_of=event.on_behalf_of,
                guard=event.guard,
            )
            return _with(charge, refund)
        case refunds.RefundFound():
            refund = Refund(
                event.refund_id,
                event.amount,
                at,
                "accepted",
                event.reason,
                reference=event.reference,
                provider_refund_id=event.provider_refund_id,
                resurfaced=event.forgotten,
            )
            return _with(charge, refund)
        case refunds.RefundReclassified():
            real = Refunds(refund for refund in charge.refunds if refund.id != event.refund_id)
            return charge._replace(refunds=real, non_refunds=(*charge.non_refunds, charge.refund(event.refund_id)))
        case refunds.RefundedTotalImported():
            unitemised = charge.unitemised_refunds + event.amount
            return charge._replace(imported_refund_total=event.total, unitemised_refunds=unitemised)
        case refunds.ChargeRefunded() | refunds.RefundFailed() if event.already_counted:
            charge = charge._replace(unitemised_refunds=charge.unitemised_refunds - event.already_counted)
    return _with(charge, _change_refund(charge.refund(event.refund_id), event))


def _change_refund(refund: Refund, event: refunds.RefundChange) -> Refund:
    match event:
        case refunds.RefundStarted():
            return refund._replace(phase="started", provider_key=event.provider_key)
        case refunds.RefundResent():
            return refund._replace(resent=True)
        case refunds.RefundAccepted():
            amount = event.amount or refund.amount
            return _at_provider(refund, event.provider_refund_id)._replace(phase="accepted", amount=amount)
        case refunds.ChargeRefunded():
            return _at_provider(refund, event.provider_refund_id)._replace(phase="succeeded", amount=event.amount)
        case refunds.RefundDelayed():
            return refund._replace(delays=(*refund.delays, event.reason))
        case refunds.RefundTraced():
            return refund._replace(bank_reference=event.bank_reference)
        case refunds.RefundFailed():
            provider_id = event.provider_refund_id or refund.provider_refund_id
            return refund._replace(phase="failed", failure=event.failure, provider_refund_id=provider_id)


def _at_provider(refund: Refund, provider_refund_id: str) -> Refund:
    resurfaced = refund.resurfaced or refund.phase == "failed"
    return refund._replace(provider_refund_id=provider_refund_id, failure=None, resurfaced=resurfaced)


def _change_reviews(charge: Charge, event: reviews.ReviewEvent, at: datetime) -> Charge:
    if isinstance(event, reviews.ReviewOpened):
        review = Review(event.review_id, event.kind, event.refund_id, event.evidence, event.choices, at, event.asked_by)
    else:
        opened = {review.id: review for review in charge.reviews}[event.review_id]
        review = replace(opened, is_open=False, choice=event.choice, reason=event.reason)
    return charge._replace(reviews=_put(charge.reviews, review))


def _with(charge: Charge, refund: Refund) -> Charge:
    return charge._replace(refunds=charge.refunds.put(refund))


class _Identified(Protocol):
    @property
    def id(self) -> str: ...


_Part = TypeVar("_Part", bound=_Identified)


def _put(parts: tuple[_Part, ...], part: _Part) -> tuple[_Part, ...]:
    """Replaces the part with the same id, or adds it last."""
    for index, known in enumerate(parts):
        if known.id == part.id:
            return (*parts[:index], part, *parts[index + 1 :])
    return (*parts, part)
