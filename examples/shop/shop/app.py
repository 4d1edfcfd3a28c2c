"""The web application: the page, the ledger's webhooks, and the routes for customers and staff."""

import os
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse

from onceledger import InvalidWebhook, Ledger, LedgerError, NoAnswer, verify_webhook
from shop import customers, payments, staff
from shop.store import Store


def from_environment() -> FastAPI:
    ledger, store = Ledger(os.environ["LEDGER_URL"], os.environ["LEDGER_KEY"]), Store(Path("shop.sqlite"))
    stripe_key = os.environ.get("STRIPE_PUBLISHABLE_KEY")
    return make_app(ledger, store, os.environ["WEBHOOK_SECRET"], os.environ["STAFF_KEY"], stripe_key)


def make_app(ledger: Ledger, store: Store, secret: str, staff_key: str, stripe_key: str | None = None) -> FastAPI:
    app = FastAPI(title="Coffee shop", exception_handlers={LedgerError: _answer_error})
    app.include_router(customers.routes(ledger, store))
    app.include_router(staff.routes(ledger, store, staff_key))

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(Path(__file__).with_name("page.html"))

    @app.get("/stripe-key")
    def publishable_key() -> str | None:
        return stripe_key

    @app.post("/hooks")
    def receive(request: Request, body: Annotated[bytes, Depends(_raw_body)]) -> None:
        if (reference := verify_webhook(body, request.headers, secret)) and store.find(reference):
            payments.update_order(ledger, store, reference)

    return app


async def _raw_body(request: Request) -> bytes:
    return await request.body()


async def _answer_error(request: Request, error: LedgerError) -> JSONResponse:
    if isinstance(error, NoAnswer):
        return JSONResponse({"detail": "We do not know yet how that went. Try again: it will not happen twice."}, 503)
    return JSONResponse({"detail": str(error)}, 400 if isinstance(error, InvalidWebhook) else 409)
