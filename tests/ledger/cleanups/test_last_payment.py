"""Nobody refunds an order's only payment as a duplicate."""

import asyncio
from datetime import timedelta

import pytest

from ledger.service.runner import utc_now
from tests.support.client import order
from tests.support.damage import PRICE, applied, bring_in, charged, our_id, outcomes
from tests.support.running import reconciled
from tests.support.steps import agreed_balance, refusal
from tests.support.waiting import eventually


def by_intent(provider, row):
    intent_id = provider.books.get("charge", row.id)["payment_intent"]
    return row._replace(id=intent_id, payment_id=intent_id)


async def refund_as_duplicate(ledger, row):
    return await ledger.command(f"/v1/charges/{await our_id(ledger, row)}/refunds", {"reason": "duplicate"})


async def live_charges(ledger):
    return [charge for charge in (await ledger.read("/v1/charges"))["data"] if charge["status"] != "canceled"]


@pytest.mark.parametrize("references", [("order-1", "order-1"), ("order-1", None), (None, "order-1"), (None, None)])
async def test_a_cleanup_finds_one_payment_under_two_ids_and_refunds_nothing(ledger, provider, references):
    (row,) = charged(provider, "order-1", times=1)
    rows = [by_intent(provider, row)._replace(reference=references[0]), row._replace(reference=references[1])]
    for one in rows:
        await bring_in(ledger.services, [one])

    done = await applied(ledger, await ledger.do("/v1/cleanups", {"notify": False}))

    assert [outcome for outcome, _ in outcomes(done).values()] == ["failed"]
    assert provider.kept() == {"order-1": PRICE}
    await bring_in(ledger.services, rows)
    assert [charge["reference"] for charge in await live_charges(ledger)] == [references[0] or references[1]]
    assert await ledger.balances() == {"provider:stripe": PRICE, "sales": -PRICE}


@pytest.mark.parametrize(("ends", "code"), [(True, "kept_charge_returned"), (False, "charge_not_paid")])
async def test_no_refund_rests_on_a_debit_that_only_the_export_calls_paid(ledger, provider, ends, code):
    (debit,) = charged(provider, "order-1", times=1, card="bankDebitFails")
    if ends:
        provider.play("finish_processing", by_intent(provider, debit).id, webhook=False)
    await bring_in(ledger.services, [debit], charged(provider, "order-1", times=1, start=1))

    done = await applied(ledger, await ledger.do("/v1/cleanups", {"notify": False}))

    assert outcomes(done) == {"order-1": ("failed", code)}
    assert not provider.all("refund")


async def test_a_failed_debit_that_an_export_calls_paid_does_not_call_our_charge_off(ledger, provider):
    await ledger.do("/v1/processing/pause", {"reason": "Hold it"})
    ours = await ledger.do("/v1/charges", order())
    (debit,) = charged(provider, "order-1", times=1, card="bankDebitFails")
    provider.play("finish_processing", by_intent(provider, debit).id, webhook=False)
    await bring_in(ledger.services, [debit])

    await ledger.do("/v1/processing/resume")

    assert (await ledger.settled(ours["id"]))["status"] == "succeeded"
    assert await agreed_balance(ledger, provider) == PRICE


async def test_our_charge_waits_for_a_pending_debit_that_an_export_calls_paid(ledger, provider):
    await ledger.do("/v1/processing/pause", {"reason": "Hold it"})
    ours = await ledger.do("/v1/charges", order())
    (debit,) = charged(provider, "order-1", times=1, card="bankDebitFails")
    await bring_in(ledger.services, [debit])
    provider.calls.clear()

    await ledger.do("/v1/processing/resume")
    await eventually(lambda: sum(call.method == "GET" for call in provider.calls) > 2)
    assert (await ledger.read(f"/v1/charges/{ours['id']}"))["status"] == "pending"
    provider.play("finish_processing", by_intent(provider, debit).id, webhook=False)

    assert (await ledger.settled(ours["id"]))["status"] == "succeeded"


async def test_our_open_challenge_is_called_off_beside_a_pending_debit_that_an_export_calls_paid(ledger, provider):
    ours = await ledger.charge(payment_method="pm_card_authenticationRequired", customer_present=True)
    (intent,) = provider.all("payment_intent")

    await bring_in(ledger.services, charged(provider, "order-1", times=1, card="bankDebit"))

    await eventually(lambda: provider.books.get("payment_intent", intent["id"])["status"] == "canceled")
    await ledger.until(f"/v1/charges/{ours['id']}", lambda found: found["cancel_reason"] == "superseded")


async def test_a_charge_that_waits_for_such_a_debit_still_expires(ledger, provider):
    await ledger.do("/v1/processing/pause", {"reason": "Hold it"})
    ours = await ledger.do("/v1/charges", order(customer_present=True))
    await bring_in(ledger.services, charged(provider, "order-1", times=1, card="bankDebit"))
    ledger.services.log.now = lambda: utc_now() + timedelta(days=2)

    await ledger.do("/v1/processing/resume")

    assert (await ledger.settled(ours["id"]))["cancel_reason"] == "expired"


async def test_an_exported_debit_that_failed_and_left_a_challenge_holds_nothing_up(ledger, provider):
    await ledger.do("/v1/processing/pause", {"reason": "Hold it"})
    ours = await ledger.do("/v1/charges", order())
    debit = by_intent(provider, *charged(provider, "order-1", times=1, card="bankDebitFails"))
    provider.play("finish_processing", debit.id, webhook=False)
    provider.pay(debit.id, "authenticationRequired", webhook=False)
    await bring_in(ledger.services, [debit])

    await ledger.do("/v1/processing/resume")

    assert (await ledger.settled(ours["id"]))["status"] == "succeeded"
    assert await agreed_balance(ledger, provider) == PRICE


async def reversed_debit(ledger, provider, has_both_ids):
    (row,) = charged(provider, "order-1", times=1, card="bankDebitFails")
    debit = by_intent(provider, row)
    provider.play("finish_processing", debit.id, webhook=False)
    await bring_in(ledger.services, [row._replace(payment_id=debit.id) if has_both_ids else debit])
    path = f"/v1/charges/{await our_id(ledger, debit)}"
    await ledger.do(f"{path}/refresh")
    await ledger.until(path, lambda found: found["amount_reversed"])
    return debit


@pytest.mark.parametrize("has_both_ids", [True, False])
async def test_an_exported_debit_that_failed_and_is_then_paid_by_card_is_a_sale_again(ledger, provider, has_both_ids):
    debit = await reversed_debit(ledger, provider, has_both_ids)

    provider.pay(debit.id)
    await ledger.take_webhooks(provider)

    assert await agreed_balance(ledger, provider) == PRICE
    assert (await reconciled(ledger, adopt=True))["status"] == "agrees"


async def test_our_waiting_charge_gives_way_to_such_a_payment_with_no_webhook(ledger, provider):
    await ledger.do("/v1/processing/pause", {"reason": "Hold it"})
    ours = await ledger.do("/v1/charges", order())
    provider.pay((await reversed_debit(ledger, provider, has_both_ids=False)).id, webhook=False)

    await ledger.do("/v1/processing/resume")

    assert (await ledger.settled(ours["id"]))["cancel_reason"] == "already_paid"
    assert await agreed_balance(ledger, provider) == PRICE


@pytest.mark.parametrize(("first", "reference"), [(0, "order-1"), (1, "order-1"), (0, None), (1, None)])
async def test_one_payment_under_two_ids_is_no_duplicate_at_a_second_try_either(ledger, provider, first, reference):
    (row,) = charged(provider, "order-1", times=1)
    rows = [by_intent(provider, row)._replace(reference=reference), row]
    for one in rows:
        await bring_in(ledger.services, [one])

    refund = await ledger.settled((await refund_as_duplicate(ledger, rows[first])).json()["id"])

    assert refund["failure"]["code"] in ("charge_merged", "kept_charge_returned")
    assert refusal(await refund_as_duplicate(ledger, row)) == (409, "charge_kept")
    assert provider.kept() == {"order-1": PRICE}


@pytest.mark.parametrize(("reason", "status"), [("duplicate", 409), ("requested_by_customer", 202)])
async def test_a_twin_refunded_in_part_is_kept_unless_it_went_back_as_the_duplicate(ledger, provider, reason, status):
    first, second = rows = charged(provider, "order-1")
    await bring_in(ledger.services, rows)
    await ledger.refund(await our_id(ledger, first), amount=PRICE - 99, reason=reason)

    assert (await refund_as_duplicate(ledger, second)).status_code == status


async def test_an_export_with_both_ids_merges_the_two_records(ledger, provider):
    rows = charged(provider, "order-1", times=2)
    for one in (*(by_intent(provider, row)._replace(reference=None) for row in rows), *rows):
        await bring_in(ledger.services, [one])

    await bring_in(ledger.services, [row._replace(payment_id=by_intent(provider, row).id) for row in rows])

    assert [charge["reference"] for charge in await live_charges(ledger)] == ["order-1", "order-1"]
    assert await ledger.balances() == {"provider:stripe": 2 * PRICE, "sales": -2 * PRICE}


@pytest.mark.parametrize("reference", ["order-1", None])
async def test_of_two_agents_who_each_refund_one_of_a_pair_one_is_refused(ledger, provider, reference):
    rows = [row._replace(reference=reference) for row in charged(provider, "order-1")]
    await bring_in(ledger.services, rows)

    answers = await asyncio.gather(*(refund_as_duplicate(ledger, row) for row in rows))

    accepted, refused = sorted(answers, key=lambda answer: answer.status_code)
    assert refusal(refused) == (409, "charge_kept")
    assert (await ledger.settled(accepted.json()["id"]))["status"] == "succeeded"
    assert provider.kept() == {"order-1": PRICE}


async def test_a_duplicate_stays_when_the_dashboard_refunded_its_twin_unannounced(ledger, provider):
    first, second = rows = charged(provider, "order-1")
    await bring_in(ledger.services, rows)
    provider.play("refund_in_dashboard", first.id, webhook=False)

    refund = await ledger.settled((await refund_as_duplicate(ledger, second)).json()["id"])

    assert refund["failure"]["code"] == "kept_charge_returned"
    assert refusal(await refund_as_duplicate(ledger, second)) == (409, "charge_kept")
    assert provider.kept() == {"order-1": PRICE}


async def test_all_but_one_of_a_run_can_be_refunded_at_once_in_any_order(ledger, provider):
    rows = charged(provider, "order-1", times=9)
    await bring_in(ledger.services, rows)
    await ledger.do("/v1/processing/pause", {"scope": "refunds", "reason": "Queue them"})

    refunds = [await refund_as_duplicate(ledger, row) for row in rows]
    await ledger.do("/v1/processing/resume")

    assert refusal(refunds.pop()) == (409, "charge_kept")
    assert {(await ledger.settled(refund.json()["id"]))["status"] for refund in refunds} == {"succeeded"}
    assert provider.kept() == {"order-1": PRICE}


async def test_a_charge_that_never_had_a_twin_is_refunded_as_a_duplicate(ledger):
    charge = await ledger.charge()

    assert (await ledger.refund(charge["id"], reason="duplicate"))["status"] == "succeeded"


@pytest.mark.parametrize("export_knows", [True, False])
async def test_other_codes_refunded_charge_pays_for_nothing(ledger, provider, export_knows):
    await ledger.do("/v1/processing/pause", {"reason": "Hold it"})
    ours = await ledger.do("/v1/charges", order(capture=False))
    (row,) = charged(provider, "order-1", times=1)
    provider.play("refund_in_dashboard", row.id, webhook=False)
    await bring_in(ledger.services, [row._replace(refunded=PRICE * export_knows)])

    await ledger.do("/v1/processing/resume")

    assert (await ledger.settled(ours["id"]))["status"] == "authorized"
    await ledger.do(f"/v1/charges/{ours['id']}/capture")
    assert (await ledger.settled(ours["id"]))["status"] == "succeeded"
    assert provider.kept() == {"order-1": PRICE}
