"""What staff, and the daily billing job, ask."""

import secrets
from typing import Annotated

from fastapi import APIRouter, Body, Depends, HTTPException, Path
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from onceledger import Ledger, Refund
from shop import payments
from shop.store import Order, SavedCard, Store

Customer = Annotated[str, Path(pattern=r"^[\w-]{1,100}$")]
StripeId = Annotated[str, Body(pattern=r"^(cus|pm)_\w{1,100}$")]
Month = Annotated[str, Path(pattern=r"^[0-9]{4}-(0[1-9]|1[0-2])$")]


def routes(ledger: Ledger, store: Store, staff_key: str) -> APIRouter:
    def authorise(given: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> None:
        if not secrets.compare_digest(given.credentials.encode(), staff_key.encode()):
            raise HTTPException(401, "That is not the staff key.")

    router = APIRouter(prefix="/staff", dependencies=[Depends(authorise)])

    @router.get("/orders/{reference}")
    def read(reference: str) -> Order:
        if order := store.find(reference):
            return order
        raise HTTPException(404, "There is no such order.")

    @router.post("/orders/{reference}/in-stock")
    def in_stock(reference: str) -> Order:
        payments.capture(ledger, read(reference))
        payments.update_order(ledger, store, reference)
        return read(reference)

    @router.post("/orders/{reference}/returns")
    def take_back(reference: str, number: Annotated[str, Body(min_length=1)], amount: Annotated[int, Body()]) -> Refund:
        if not (charge_id := read(reference).charge):
            raise HTTPException(409, "This order has not been shipped.")
        return payments.refund(ledger, charge_id, amount, number)

    @router.put("/members/{customer}")
    def enrol(customer: Customer, provider_customer: StripeId, payment_method: StripeId) -> None:
        store.enrol(customer, SavedCard(provider_customer=provider_customer, payment_method=payment_method))

    @router.post("/billing/{month}")
    def bill(month: Month) -> list[Order]:
        """Call it every day. It answers with the month's orders that are not paid."""
        payments.bill(ledger, store, month)
        return [order for order, _ in store.dues(month) if order.payment != "paid"]

    return router
