"""A charge that was imported into a sandbox ledger, made again in the sandbox, so that it can be refunded."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial

from ledger.domain.events.base import Event
from ledger.domain.events.disputes import DisputeRecorded
from ledger.domain.events.refunds import RefundedTotalImported
from ledger.domain.payment import Charge
from ledger.providers.stripe.sandbox import disputes, refunds
from ledger.providers.stripe.sandbox.books import Books
from ledger.providers.stripe.sandbox.past_trade import TradeStep
from ledger.providers.stripe.transport import Json
from ledger.providers.stripe.units import to_stripe


def steps_for(charge: Charge, history: Iterable[tuple[Event, datetime]]) -> list[TradeStep]:
    """The same money on the same dates as the ledger has, and no fee, so that the two reconcile."""
    made, withdrawn = Json(), 0

    def pay(books: Books) -> None:
        made.update(_add_payment(books, charge))

    def refund(amount: int, books: Books) -> None:
        refunds.give_back(books, books.get("charge", made["id"]), to_stripe(amount, charge.currency))

    def dispute(stage: DisputeRecorded, moved: int, books: Books) -> None:
        _set_dispute(books, books.get("charge", made["id"]), stage, moved)

    steps = [TradeStep(charge.created_at.timestamp(), pay)]
    for event, at in history:
        if isinstance(event, RefundedTotalImported) and event.charge_id == charge.id:
            steps.append(TradeStep(at.timestamp(), partial(refund, event.amount)))
        elif isinstance(event, DisputeRecorded) and event.charge_id == charge.id:
            before, withdrawn = withdrawn, event.amount * event.funds_withdrawn
            steps.append(TradeStep(at.timestamp(), partial(dispute, event, before - withdrawn)))
    return steps


def _add_payment(books: Books, charge: Charge) -> Json:
    amount, terms = to_stripe(charge.amount_captured, charge.currency), charge.terms
    shared = {
        "status": "succeeded",
        "amount": to_stripe(terms.amount, charge.currency),
        "currency": charge.currency.lower(),
        "customer": terms.provider_customer,
        "description": terms.description,
        "payment_method": terms.payment_method,
        "metadata": {},
    }
    made = books.add(
        "charge",
        "ch",
        **shared | ({"id": charge.provider_charge_id} if charge.provider_charge_id else {}),
        payment_intent=charge.provider_payment_id,
        paid=True,
        captured=True,
        amount_captured=amount,
        amount_refunded=0,
        refunded=False,
        disputed=False,
        payment_method_details={"type": "card", "card": charge.card and charge.card.model_dump()},
    )
    if intent_id := charge.provider_payment_id:
        paid = {"amount_received": amount, "latest_charge": made["id"], "capture_method": "automatic"}
        books.add("payment_intent", "pi", id=intent_id, **shared, **paid)
    return books.change(made, balance_transaction=books.move_money("charge", made, amount)["id"])


def _set_dispute(books: Books, charge: Json, stage: DisputeRecorded, moved: int) -> None:
    books.change(charge, disputed=True)
    dispute = next(books.objects.newest_first("dispute", charge["id"]), None) or books.add(
        "dispute", "du", reason=stage.reason, balance_transactions=[], **refunds.belonging_to(charge)
    )
    amount = to_stripe(stage.amount, stage.currency)
    dispute = books.change(dispute, amount=amount, status=stage.status, is_charge_refundable=stage.charge_refundable)
    if moved:
        disputes.move_disputed(books, dispute, to_stripe(moved, stage.currency))
