"""All of the shop's payment code. Each function may run twice."""

from datetime import timedelta

from onceledger import Authorized, Ledger, Outcome, Paid, Refund
from shop.store import Order, Store


def checkout(ledger: Ledger, order: Order, token: str, return_url: str) -> Outcome:
    return ledger.pay(**order.terms, payment_method=token, return_url=return_url, capture=not order.preorder)


def after_challenge(ledger: Ledger, order: Order) -> Outcome:
    return ledger.check(**order.terms, refresh=True)


def update_order(ledger: Ledger, store: Store, reference: str) -> None:
    with store.locked(reference) as order:  # lock first, so that an older answer never overwrites a newer one
        outcome = ledger.check(**order.terms)
        order.payment = outcome.state
        if isinstance(outcome, Paid) and not order.shipped:
            order.ship(outcome.charge.id)


def capture(ledger: Ledger, order: Order) -> None:
    if isinstance(outcome := ledger.check(**order.terms), Authorized):
        ledger.capture(outcome.charge.id, order.amount)


def refund(ledger: Ledger, charge_id: str, amount: int, return_number: str) -> Refund:
    return ledger.refund(charge_id, amount, reference=return_number, reason="requested_by_customer")


def bill(ledger: Ledger, store: Store, month: str, retry_after: timedelta = timedelta(days=3)) -> None:
    declined = {o.reference for o in ledger.orders(state="unpaid", prefix=f"club-{month}-") if o.attempts[-1].failure}
    for order, card in store.dues(month):
        if order.payment == "new" or order.reference in declined:
            ledger.pay(**order.terms, **card, retry_after=retry_after)
            update_order(ledger, store, order.reference)
