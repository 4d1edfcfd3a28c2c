"""The charge route goes round FastAPI, and no caller can tell."""

import httpx
import pytest
from fastapi import Depends

from api.http.direct import DirectCommand
from api.http.guards import Call, Routes
from ledger.access.rules import Permission
from ledger.payments.requests import NewCharge
from ledger.payments.views import ChargeView
from tests.support.client import order


@pytest.mark.parametrize(
    "sent",
    [
        {"json": {}},
        {"json": [order()]},
        {"json": order(amount="12", currency="XXZ", colour="red")},
        {"json": order(metadata={"onceledger_charge": 1})},
        {"json": order(payment_method="4242424242424242")},
        {"json": order(), "params": {"wait": 5}},
        {"json": order(), "headers": {"Idempotency-Key": ""}},
        {"json": order(), "headers": {"Authorization": "Basic any"}},
        {"json": order(description="x" * 70_000)},
        {"content": b'{"amount": '},
        {"content": b""},
    ],
)
async def test_a_charge_is_refused_as_fastapi_would_refuse_it(app, door, sent):
    direct = await door.post("/v1/charges", **sent)

    app.user_middleware = [each for each in app.user_middleware if each.cls is not DirectCommand]
    app.middleware_stack = None
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(app), base_url=door.base_url, headers=door.headers
    ) as to:
        usual = await to.post("/v1/charges", **sent)

    assert direct.is_client_error
    assert (direct.status_code, direct.json()) == (usual.status_code, usual.json())
    assert direct.headers.keys() == usual.headers.keys()


@pytest.mark.parametrize("default", [0, Depends(lambda: 0)])
def test_a_route_that_takes_more_than_its_body_cannot_go_round_fastapi(default):
    routes = Routes("Tests")

    @routes.command("/more", Permission.CHARGE, ChargeView, {202: "Accepted."})
    async def more(call: Call, body: NewCharge, wait: int = default): ...

    with pytest.raises(TypeError, match="only FastAPI would supply"):
        DirectCommand(None, routes.named("more"))
