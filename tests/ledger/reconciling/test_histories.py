"""Histories that are booked wrongly unless the provider's entries are followed. Each begins on 27 March."""

from datetime import UTC, datetime, timedelta

import pytest

from api.workflows.reconcile import reconcile_on_schedule
from ledger.domain.observe.export_rows import ExportedCharge
from ledger.payments.importing import import_charges
from tests.support.client import order
from tests.support.running import held, provider_lines, reconciled, statement_lines, unmatched

BEGAN = datetime(2025, 3, 27, tzinfo=UTC)
MARCH, APRIL, MAY, JUNE = (datetime(2025, month, 1, tzinfo=UTC) for month in (3, 4, 5, 6))
HOLD = {"capture_method": "manual"}


@pytest.fixture
def trade(provider, dashboard):
    class Trade:
        def pay(self, card="visa", currency="zar", **params):
            provider.books.clock = BEGAN.timestamp
            self.intent = dashboard.charge(10_000, currency, payment_method=f"pm_card_{card}", **params)
            return self.intent

        def on(self, day, happening, amount=None):
            provider.books.clock = (BEGAN + timedelta(days=day)).timestamp
            provider.play(happening, self.intent["id"], amount)

    return Trade()


async def adopt(ledger, start=MARCH, end=MAY):
    result = await reconciled(ledger, start=start, end=end, adopt=True)
    assert not result["differences"], unmatched(result)
    return result


async def lines(ledger, start, end, currency="ZAR"):
    return dict((await statement_lines(ledger, start, end))[0].get(currency, {}))


async def only_charge(ledger):
    (charge,) = [charge for charge in (await ledger.read("/v1/charges"))["data"] if charge["status"] == "succeeded"]
    return charge


async def import_it(ledger, intent, name="latest_charge", **columns):
    payment_id = intent["id"] if name == "id" else None
    row = ExportedCharge(intent[name], BEGAN, 10_000, "ZAR", payment_id=payment_id, **columns)
    await import_charges(ledger.services.log, "operator", [row])


async def test_a_converted_debit_waits_in_suspense_and_is_a_sale_once_it_succeeds(ledger, dashboard, trade):
    trade.pay("bankDebit_converted", "eur")
    pending = await adopt(ledger)
    assert (pending["status"], await held(ledger)) == ("incomplete", dashboard.balance())
    assert (await lines(ledger, MARCH, APRIL, "USD")).keys() == {"other", "fees"}

    trade.on(9, "finish_processing")
    assert ("different", "postings", 10_000) in unmatched(await reconciled(ledger, start=MAY))
    assert (await reconciled(ledger, start=MAY, adopt=True))["status"] == "agrees"
    assert await held(ledger) == dashboard.balance()
    assert await lines(ledger, MARCH, APRIL, "EUR") == {"charges": 10_000, "other": -10_000}


@pytest.mark.parametrize("card", ["bankDebitFails", "bankDebitReturned"])
async def test_a_debit_that_fails_next_month_leaves_only_its_fee(ledger, trade, card):
    trade.pay(card)
    await adopt(ledger)
    trade.on(7, "finish_processing")

    assert not (await adopt(ledger, APRIL))["counts"]["unbooked"]
    assert await lines(ledger, MARCH, APRIL) == {"charges": 10_000, "fees": -320}
    assert await lines(ledger, APRIL, MAY) == {"charges": -10_000}


@pytest.mark.parametrize("reference", [None, "order-1"])
@pytest.mark.parametrize("then", ["visa", "chargeDeclined"])
async def test_an_exported_debit_that_fails_and_is_tried_again_by_card_agrees(ledger, provider, trade, reference, then):
    debit = trade.pay("bankDebitFails", metadata={"order_id": "order-1"})
    await import_it(ledger, debit, reference=reference)
    trade.on(9, "finish_processing")
    provider.pay(debit["id"], then)
    await ledger.take_webhooks(provider)

    await adopt(ledger)

    assert (await adopt(ledger))["status"] == "agrees"
    for month in ((MARCH, APRIL), (APRIL, MAY)):
        assert (await statement_lines(ledger, *month))[0] == provider_lines(provider, *month)
    assert (await ledger.balances()).get("sales", 0) == (-10_000 if then == "visa" else 0)


async def test_a_debit_that_is_reversed_with_no_dispute_can_no_longer_be_refunded(ledger, trade):
    trade.pay("bankDebit")
    trade.on(2, "finish_processing")
    await adopt(ledger)
    trade.on(20, "reverse_payment")

    assert unmatched(await reconciled(ledger, start=APRIL, end=MAY)) == [("different", "postings", 0)]
    await adopt(ledger, APRIL)
    charge = await only_charge(ledger)
    assert (await held(ledger), charge["amount_reversed"]) == ({"ZAR": -320}, 10_000)
    assert (await ledger.command(f"/v1/charges/{charge['id']}/refunds")).json()["code"] == "refund_exceeds_charge"


@pytest.mark.parametrize("reversal_is_booked", [True, False])
async def test_a_reversed_debit_that_is_paid_again_is_a_sale_again(
    ledger, provider, dashboard, trade, reversal_is_booked
):
    intent = trade.pay("bankDebitFails")
    row = ExportedCharge(intent["latest_charge"], BEGAN, 10_000, "ZAR", payment_id=intent["id"])
    await import_charges(ledger.services.log, "operator", [row])  # an export calls it paid
    trade.on(7, "finish_processing")
    if reversal_is_booked:
        await adopt(ledger)
        assert (await only_charge(ledger))["amount_reversed"] == 10_000
    provider.books.clock = MAY.replace(day=3).timestamp
    dashboard.post(f"payment_intents/{intent['id']}/confirm", payment_method="pm_card_visa")

    await adopt(ledger, MAY if reversal_is_booked else MARCH, JUNE)
    assert await held(ledger) == dashboard.balance()
    for start, end in ((MARCH, APRIL), (APRIL, MAY), (MAY, JUNE)):
        assert (await statement_lines(ledger, start, end))[0] == provider_lines(provider, start, end)
    assert (await reconciled(ledger, start=MARCH, end=JUNE))["status"] == "agrees"
    assert (await ledger.refund((await only_charge(ledger))["id"]))["status"] == "succeeded"


@pytest.mark.parametrize(
    ("ending", "april", "withdrawn"), [(("win_dispute",), 10_037, 0), (("win_part_of_dispute", 3000), 3000, 7037)]
)
async def test_a_dispute_posts_each_of_its_movements(ledger, trade, ending, april, withdrawn):
    trade.pay()
    trade.on(1, "open_chargeback")
    trade.on(2, "adjust_dispute", 37)
    trade.on(20, *ending)

    await adopt(ledger)
    assert await lines(ledger, MARCH, APRIL) == {"charges": 10_000, "disputes": -10_037, "fees": -1820}
    assert await lines(ledger, APRIL, MAY) == {"disputes": april}
    assert [dispute["amount_withdrawn"] for dispute in (await only_charge(ledger))["disputes"]] == [withdrawn]


async def test_a_hold_captured_in_two_months_is_a_sale_in_each(ledger, trade):
    trade.pay(**HOLD)
    trade.on(1, "capture_and_keep_hold", 6000)
    await adopt(ledger)
    trade.on(6, "capture_in_dashboard")

    await adopt(ledger, APRIL)
    assert await lines(ledger, MARCH, APRIL) == {"charges": 6000, "fees": -204}
    assert await lines(ledger, APRIL, MAY) == {"charges": 4000, "fees": -146}
    assert (await only_charge(ledger))["amount_captured"] == 10_000


async def test_what_an_old_partial_capture_released_is_no_refund_and_the_rest_can_be_refunded(ledger, trade):
    intent = trade.pay(**HOLD)
    trade.on(1, "capture_and_refund_rest", 6000)
    await adopt(ledger)
    await import_it(ledger, intent, refunded=4000)

    charge = await only_charge(ledger)
    assert (charge["amount_captured"], charge["amount_refunded"], charge["refunds"]) == (6000, 0, [])
    assert await lines(ledger, MARCH, APRIL) == {"charges": 6000, "fees": -320}
    assert (await ledger.refund(charge["id"], amount=6000))["status"] == "succeeded"


async def test_an_imported_total_is_split_into_its_refunds_and_a_payment_under_two_ids_differs_until_merged(
    ledger, trade
):
    intent = trade.pay()
    trade.on(1, "refund_in_dashboard", 1000)
    trade.on(9, "refund_in_dashboard", 500)
    await import_it(ledger, intent, refunded=1500, refunded_at=BEGAN + timedelta(days=9))
    await import_it(ledger, intent, "id")

    assert ("only_ours", "charge", 10_000) in unmatched(await reconciled(ledger, start=MARCH, end=MAY))
    await adopt(ledger)
    assert await lines(ledger, MARCH, APRIL) == {"charges": 10_000, "refunds": -1000, "fees": -320}
    assert await lines(ledger, APRIL, MAY) == {"refunds": -500}


async def test_a_difference_names_its_order_its_payment_and_its_day(ledger, trade):
    intent = trade.pay(metadata={"order_id": "order-7"})
    trade.on(9, "refund_in_dashboard", 500)

    (row,) = (await reconciled(ledger, start=APRIL, end=MAY))["data"]
    assert (row["outcome"], row["kind"], row["theirs"]["amount"]) == ("only_theirs", "refund", 500)
    assert (row["reference"], row["provider_payment_id"]) == ("order-7", intent["id"])
    assert row["occurred_at"] == "2025-04-05T00:00:00Z"


async def test_the_schedule_goes_back_to_a_day_that_late_news_has_posted_to(ledger, dashboard, trade):
    intent = trade.pay("bankDebit")
    await reconciled(ledger, start=MARCH, adopt=True)
    trade.on(9, "finish_processing")
    await import_it(ledger, intent)

    turn = [result async for result in reconcile_on_schedule(ledger.services)]
    assert [(result.start, result.end) for result in turn[:-1]] == [(BEGAN, BEGAN + timedelta(days=1))]
    assert await held(ledger) == dashboard.balance()
    assert len([result async for result in reconcile_on_schedule(ledger.services)]) == 1


@pytest.mark.settings(stripe_api_key=None, stripe_api_base=None, stripe_webhook_secret=None)
async def test_a_sandbox_takes_past_trade_once_and_its_books_then_hold_what_it_does(ledger):
    await ledger.do("/v1/charges", order())
    request = {"months": 2, "payments": 20, "currency": "ZAR"}
    first, again = [(await ledger.command("/v1/sandbox/past-trade", request, key="past-1")).json() for _ in range(2)]
    since = datetime.fromisoformat(first["since"])
    assert (again, since.day, 58 < (datetime.now(UTC) - since).days < 94) == (first, 1, True)

    result = await reconciled(ledger, start=since, adopt=True)
    assert len(list(ledger.services.sandbox.books.objects.newest_first("payment_intent"))) == 21
    assert result["adopted"] > 20 and not result["differences"], unmatched(result)
