"""Any moment of a running ledger, through the routes, the database and a file."""

import asyncio
import io
from datetime import datetime, timedelta

import pytest

from ledger.domain.refusals import Refusal
from projections.audit.replay import Cut, balances_in_database, balances_in_file, steps_in_database, steps_in_file
from projections.audit.verify import verify_database, verify_file
from tests.support.client import Client, order


async def export_of(ledger, **cut):
    return io.BytesIO((await ledger.get("/v1/export", params=cut)).content)


async def test_a_cut_gives_the_same_figures_everywhere_and_for_ever(ledger, provider):
    store = ledger.services.store
    charge = await ledger.charge()
    await ledger.charge("order-2", currency="JPY")
    paid = await ledger.read("/v1/checkpoint")
    then = await ledger.read("/v1/balances")
    await ledger.refund(charge["id"], amount=999)
    file = (await export_of(ledger)).read()

    assert await ledger.balances() == {"provider:stripe": 4000, "sales": -4999, "refunds": 999}
    assert await ledger.read("/v1/balances", as_of=paid["recorded_at"]) == then
    for event in (await ledger.read("/v1/events"))["data"]:
        moment = datetime.fromisoformat(event["recorded_at"])
        cuts = [{"at_position": event["position"]}, {"as_of": moment}, {"as_of": moment - timedelta(microseconds=1)}]
        for cut in cuts:
            served = await ledger.read("/v1/balances", **{name: str(value) for name, value in cut.items()})
            assert (await balances_in_database(store, Cut(**cut))).model_dump() == served
            assert (await balances_in_file(io.BytesIO(file), Cut(**cut))).model_dump() == served


async def test_a_charge_is_shown_after_each_event_by_any_of_its_names(ledger):
    store = ledger.services.store
    await ledger.charge(payment_method="pm_card_chargeDeclined")
    charge = await ledger.charge()
    await ledger.refund(charge["id"], amount=999)
    file = (await export_of(ledger)).read()

    steps = (await steps_in_database(store, charge["id"], Cut())).data
    assert [(step.type, step.charge.status, step.charge.amount_refunded) for step in steps[:6]] == [
        ("ChargeRequested", "pending", 0),
        ("ChargeStarted", "pending", 0),
        ("ChargeSucceeded", "succeeded", 0),
        ("RefundRequested", "succeeded", 0),
        ("RefundStarted", "succeeded", 0),
        ("ChargeRefunded", "succeeded", 999),
    ]
    for step in steps:
        served = await ledger.read(f"/v1/charges/{charge['id']}", at_position=step.position)
        assert served == step.charge.model_dump(mode="json") | {"position": step.position}
    for name in (charge["id"], charge["provider_payment_id"]):
        assert (await steps_in_file(io.BytesIO(file), name, Cut())).data == steps
    by_reference = await steps_in_file(io.BytesIO(file), "order-1", Cut(as_of=steps[1].recorded_at))
    assert {step.charge.attempt for step in by_reference.data} == {1, 2}
    assert by_reference.data[-1] == steps[1]

    before = steps[0].position - 1
    assert (await ledger.get(f"/v1/charges/{charge['id']}", params={"at_position": before})).status_code == 404
    for missing in (steps_in_database(store, charge["id"], Cut(before)), steps_in_file(io.BytesIO(file), "x", Cut())):
        with pytest.raises(Refusal, match="No charge had"):
            await missing


async def test_a_cut_whose_answer_could_still_change_is_refused(ledger):
    charge = await ledger.charge()
    head = await ledger.read("/v1/checkpoint")
    open_ended = [
        {"at_position": head["position"] + 1},
        {"as_of": "2999-01-01T00:00:00Z"},
        {"at_position": 1, "as_of": head["recorded_at"]},
    ]

    for path in ("/v1/balances", f"/v1/charges/{charge['id']}", "/v1/export", "/v1/checkpoint"):
        assert [(await ledger.get(path, params=cut)).status_code for cut in open_ended] == [400] * 3
    with pytest.raises(Refusal, match="beyond the end"):
        await balances_in_file(await export_of(ledger), Cut(head["position"] + 1))


async def test_an_auditor_may_take_the_log_away_and_an_app_may_not(ledger):
    keys = ledger.services.keys
    (_, auditor_key), (_, app_key) = await keys.create("admin", "a", "auditor"), await keys.create("admin", "b", "app")

    async with Client(str(ledger.base_url), auditor_key) as auditor, Client(str(ledger.base_url), app_key) as app:
        await auditor.until("/v1/checkpoint", bool)
        assert (await auditor.get("/v1/export")).status_code == 200
        assert [(await app.get(path)).status_code for path in ("/v1/export", "/v1/checkpoint")] == [403, 403]


async def test_an_export_verifies_up_to_the_checkpoint_that_its_headers_name(ledger):
    await ledger.charge(description='“Café”\n\\ "two" 🧾')
    answer, kept = await ledger.get("/v1/export"), await ledger.read("/v1/checkpoint")

    result = await verify_file(io.BytesIO(answer.content))
    assert (result.ok, result.position, result.hash) == (True, kept["position"], kept["hash"])
    assert (answer.headers["Onceledger-Position"], answer.headers["Onceledger-Hash"]) == (
        str(kept["position"]),
        kept["hash"],
    )
    assert list(await export_of(ledger, at_position=3)) == answer.content.splitlines(keepends=True)[:3]


async def test_whatever_the_provider_does_the_ledger_verifies_while_charges_flow(ledger, provider):
    cards = ("visa", "chargeDeclined", "createDispute", "answerLost", "stored500", "refundFail", "refundFailLater")

    async def trade(card):
        charge = await ledger.charge(card, payment_method=f"pm_card_{card}")
        if card.startswith("refund"):
            await ledger.refund(charge["id"])

    trading = asyncio.gather(*map(trade, cards))
    await ledger.do("/v1/charges", order("held", capture=False))
    while not trading.done():
        assert (await verify_database(ledger.services.store)).fault is None
    await trading
    await ledger.take_webhooks(provider)

    assert "projections" in (await verify_database(ledger.services.store)).passed
