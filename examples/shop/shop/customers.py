"""What a customer's browser asks. A cookie stands in for signing in."""

import secrets
from hashlib import sha256
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Cookie, Depends, HTTPException, Request, Response

from onceledger import Authorized, Ledger, Mismatch, Outcome, Paid, Pending, Refunded, RequiresAction, Unpaid
from shop import payments
from shop.store import Order, Store

Product = Literal["beans", "mug", "grinder"]
PRICES: dict[Product, int] = {"beans": 4999, "mug": 12000, "grinder": 94901}
OUT_OF_STOCK = "mug"

Basket = Annotated[list[Product], Body(embed=True, min_length=1, max_length=100)]
# Only a token from the card form: a `pm_...` from a browser could be someone else's saved card.
Token = Annotated[str, Body(embed=True, pattern=r"^ctoken_\w+$")]


def _customer(response: Response, session: Annotated[str | None, Cookie()] = None) -> str:
    session = session or secrets.token_urlsafe()
    response.set_cookie("session", session, httponly=True)
    return f"c-{sha256(session.encode()).hexdigest()[:20]}"


Customer = Annotated[str, Depends(_customer)]


def _total(basket: list[Product]) -> int:
    return sum(PRICES[product] for product in basket)


def routes(ledger: Ledger, store: Store) -> APIRouter:
    router = APIRouter(prefix="/orders")

    def own(reference: str, customer: str) -> Order:
        """Not the club's dues, whose price a basket must not change."""
        order = store.find(reference)
        if order is None or order.customer != customer or not reference.startswith("order-"):
            raise HTTPException(404, "There is no such order.")
        return order

    @router.post("")
    def create(customer: Customer, basket: Basket) -> Order:
        """The order has its reference before anyone pays, so every press of the button names the same one."""
        order = Order(f"order-{secrets.token_hex(8)}", customer, _total(basket), preorder=OUT_OF_STOCK in basket)
        store.add(order)
        return order

    @router.get("/{reference}")
    def read(reference: str, customer: Customer) -> Order:
        return own(reference, customer)

    @router.put("/{reference}")
    def change(reference: str, customer: Customer, basket: Basket) -> Order:
        with store.locked(own(reference, customer).reference) as order:
            if order.amount != _total(basket) and (order.shipped or order.payment in ("pending", "authorized")):
                raise HTTPException(409, "It is too late to change this order.")
            order.amount, order.preorder = _total(basket), OUT_OF_STOCK in basket
            return order

    @router.post("/{reference}/pay")
    def pay(reference: str, customer: Customer, token: Token, request: Request) -> dict[str, str | None]:
        order = own(reference, customer)
        outcome = payments.checkout(ledger, order, token, f"{request.base_url}?order={reference}")
        payments.update_order(ledger, store, reference)
        return reply(outcome)

    @router.post("/{reference}/back")
    def back(reference: str, customer: Customer) -> dict[str, str | None]:
        """The browser is back from 3-D Secure. Only the ledger can say how that went."""
        outcome = payments.after_challenge(ledger, own(reference, customer))
        payments.update_order(ledger, store, reference)
        return reply(outcome)

    return router


def reply(outcome: Outcome) -> dict[str, str | None]:
    match outcome:
        case Paid() | Authorized():
            return {"say": "Thank you for your order."}
        case RequiresAction(client_secret=secret):
            return {"say": "Your bank needs you to confirm.", "client_secret": secret}
        case Unpaid(failure=failure):
            return {"say": failure.message if failure else "Nothing was charged. Please try again."}
        case Pending():
            return {"say": "Your payment is being confirmed."}
        case Mismatch() | Refunded():
            return {"say": "This order has an earlier payment. Please contact us."}
