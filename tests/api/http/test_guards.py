"""A command is an ordinary FastAPI endpoint behind the guard. These routes are the tests' own, and need no database."""

from hashlib import sha256
from typing import Annotated

import pytest
from fastapi import Depends, Header

from api.http.guards import Call, Routes
from ledger.access.rules import Permission
from ledger.domain.refusals import Code, Refusal
from ledger.payments.requests import NewRefund
from ledger.service.runner import Answer
from ledger.service.views import View
from tests.support.refused import fields_named, refused

routes = Routes("Tests")


class Echo(View):
    times: int
    fingerprint: str


async def while_open(shop: Annotated[str, Header()] = "open"):
    if shop != "open":
        raise Refusal(Code.CHANGE_FREEZE, "Come back tomorrow.")


@routes.command("/echo", Permission.REFUND, Echo, {200: "What arrived."})
async def echo(call: Call, body: NewRefund, _: Annotated[None, Depends(while_open)], times: int = 1):
    return Answer.of(200, Echo(times=times, fingerprint=call.caller.fingerprint.hex()))


@pytest.fixture
def client(app, door):
    app.include_router(routes.router)
    return door


async def test_a_dependency_can_refuse_a_command(client):
    assert refused(await client.post("/echo", json={}, headers={"Shop": "shut"})) == (409, "change_freeze")


async def test_a_command_gets_its_query_parameter(client):
    assert (await client.post("/echo?times=3", json={})).json()["times"] == 3


async def test_a_commands_query_parameter_is_checked(client):
    assert fields_named(await client.post("/echo?times=many", json={})) == {"times"}


@pytest.mark.parametrize("kind", ["application/json", "application/x-www-form-urlencoded", "text/plain", None])
async def test_a_key_is_tied_to_the_json_as_sent_whatever_its_spacing_order_or_content_type(client, kind):
    sent = b'{ "note": "thandi@example.com", "amount": 5 }'

    answer = await client.post("/echo", content=sent, headers={"Content-Type": kind} if kind else {})

    # Stored keys hold this digest, so it can never change.
    meaning = b'["POST","/echo",{"amount":5,"note":"thandi@example.com"}]'
    assert answer.json()["fingerprint"] == sha256(meaning).hexdigest()


@pytest.mark.parametrize("sent", [b"", b"null", b"[]", b"500", b'"500"', b"true"])
async def test_only_an_object_stands_for_a_body_whose_fields_are_all_optional(client, sent):
    assert fields_named(await client.post("/echo", content=sent)) == {"body"}


@pytest.mark.parametrize(("key", "status"), [("k" * 256, 400), (f'"{"k" * 255}"', 200)], ids=["256", "255 in quotes"])
async def test_a_key_has_at_most_255_characters(client, key, status):
    assert (await client.post("/echo", json={}, headers={"Idempotency-Key": key})).status_code == status
