import asyncio
import csv
from datetime import timedelta

import pytest

from ledger.providers.stripe.lists import read_entry
from ledger.reconciling.schedule import take_turn
from tests.support.client import order
from tests.support.running import LONG_AGO, held, reconciled, unmatched
from tests.support.waiting import eventually


@pytest.fixture
async def own_trade(ledger):
    ours, disputed = await ledger.charge(), await ledger.charge("order-2", amount=3000)
    await ledger.refund(ours["id"], amount=999)
    await ledger.charge("order-3", payment_method="pm_card_chargeDeclined")
    return ours, disputed


async def test_fees_that_are_not_booked_yet_are_no_difference_and_no_agreement(ledger, own_trade):
    clean = await reconciled(ledger)
    assert (clean["status"], clean["counts"]["matched"], clean["counts"]["unbooked"]) == ("incomplete", 3, 3)
    assert "agrees" not in clean["summary"] and "3 not booked yet" in clean["summary"]


@pytest.fixture
def hold(own_trade, provider, dashboard):
    """Other code's open hold, among its payments, a refund, a dispute and a payout."""
    ours, disputed = own_trade
    dashboard.charge(4999, metadata={"order_id": "order-1"}, receipt_email="guest@example.com")
    dashboard.charge(700, "usd", metadata={"cart": "cart-9"})
    hold = dashboard.charge(800, capture_method="manual")
    dashboard.post("refunds", payment_intent=ours["provider_payment_id"], amount=500)
    provider.play("open_chargeback", disputed["provider_charge_id"])
    dashboard.post("payouts", amount=2000, currency="zar")
    return hold


async def test_a_run_that_only_looks_names_what_the_ledger_lacks_and_records_nothing(ledger, hold):
    head = await ledger.services.store.head()

    found = await reconciled(ledger)
    assert (found["status"], found["differences"], await ledger.services.store.head()) == ("differs", 5, head)
    assert unmatched(found) == [
        ("only_theirs", "charge", 700),
        ("only_theirs", "charge", 4999),
        ("only_theirs", "dispute", 3000),
        ("only_theirs", "payout", -2000),
        ("only_theirs", "refund", 500),
    ]
    total = {"outcome": "matched", "kind": "charge", "currency": "ZAR", "count": 2, "ours": 7999, "theirs": 7999}
    assert total in found["totals"]


async def test_adopting_brings_the_books_to_the_providers_balance_and_twice_changes_nothing(
    ledger, provider, dashboard, hold
):
    lists = provider.upset("GET /v1/payment_intents", times=2, hold="answer")
    both = asyncio.gather(reconciled(ledger, adopt=True), reconciled(ledger, adopt=True))
    await eventually(lambda: lists.met == 2)  # each has its list, and neither has recorded anything
    lists.release.set()
    first, twin = await both
    assert unmatched(first) == unmatched(twin) == [("in_flight", "charge", 800)]
    provider.play("cancel_in_dashboard", hold["id"])
    assert (await reconciled(ledger, adopt=True))["status"] == "agrees"
    assert await held(ledger) == dashboard.balance()
    assert (await ledger.balances())["bank"] == 2000
    (group,) = (await ledger.read("/v1/duplicates"))["data"]
    assert (group["confidence"], group["keep"]["reference"]) == ("certain", "order-1")
    assert len((await ledger.read("/v1/charges", q="guest@example.com"))["data"]) == 1

    head = await ledger.services.store.head()
    again = await reconciled(ledger, adopt=True)
    assert (again["status"], again["adopted"], await ledger.services.store.head()) == ("agrees", 0, head)


async def test_a_run_adopts_under_the_reference_key_that_it_is_given(ledger, dashboard):
    dashboard.charge(700, metadata={"cart": "cart-9"})
    await reconciled(ledger, adopt=True)
    dashboard.charge(900, metadata={"cart": "cart-10"})
    rows = (await reconciled(ledger, adopt=True, reference_key="cart"))["data"]
    assert [(row["kind"], row["reference"]) for row in rows if row["adopted"]] == [
        ("charge", "cart-10"),
        ("settlement", "cart-10"),
    ]


async def test_what_only_we_have_or_have_otherwise_is_a_difference_and_what_is_under_way_is_not(
    ledger, provider, dashboard
):
    lost, altered, returned = [await ledger.charge(f"order-{n}", amount=n * 1000) for n in (1, 2, 3)]
    vanished, bounced = await ledger.refund(returned["id"], amount=100), await ledger.refund(returned["id"], amount=200)
    payout = dashboard.post("payouts", amount=50, currency="zar")
    await reconciled(ledger, adopt=True)
    await ledger.charge("order-4", amount=4000, capture=False)
    await ledger.do("/v1/processing/pause", {"reason": "Hold one back"})
    await ledger.do("/v1/charges", order("order-5", amount=5000))

    books = provider.books
    for entry in provider.all("balance_transaction"):
        if entry["source"] in (lost["provider_charge_id"], vanished["provider_refund_id"], payout["id"]):
            books.objects.remove("balance_transaction", entry["id"])
    books.objects.remove("payment_intent", lost["provider_payment_id"])
    books.objects.remove("charge", lost["provider_charge_id"])
    books.objects.remove("refund", vanished["provider_refund_id"])
    books.change(books.get("payment_intent", altered["provider_payment_id"]), amount_received=2001)
    provider.play("fail_refund", bounced["provider_refund_id"])

    assert unmatched(await reconciled(ledger)) == [
        ("different", "charge", 2001),
        ("different", "refund", 200),
        ("in_flight", "charge", 4000),
        ("in_flight", "charge", 5000),
        ("only_ours", "charge", 1000),
        ("only_ours", "payout", -50),
        ("only_ours", "refund", 100),
        ("only_ours", "settlement", 941),
    ]


async def test_every_page_is_read_though_some_need_a_retry(ledger, provider, dashboard, monkeypatch):
    monkeypatch.setattr("ledger.providers.stripe.lists.RETRY_SECONDS", (0, 0))
    for number in range(205):
        dashboard.charge(100 + number, customer=f"cus_{number}")
    first_page = provider.upset("GET /v1/payment_intents", hold="answer")
    first_page.release.set()
    provider.upset("GET /v1/payment_intents", times=2, status=429)
    result = await reconciled(ledger)
    assert unmatched(result) == [("only_theirs", "charge", 100 + number) for number in range(205)]

    page = await ledger.read(f"/v1/reconciliations/{result['id']}", limit=200, outcome="only_theirs")
    rest = await ledger.read(f"/v1/reconciliations/{result['id']}", cursor=page["next_cursor"])
    assert page["data"] + rest["data"] == result["data"]


async def test_a_page_that_stays_unanswered_fails_the_run(ledger, provider, dashboard, monkeypatch):
    monkeypatch.setattr("ledger.providers.stripe.lists.RETRY_SECONDS", (0, 0))
    dashboard.charge()
    await reconciled(ledger)

    provider.upset("GET /v1/refunds", times=3, status=500)
    failed = await reconciled(ledger)
    assert (failed["status"], "http_500" in failed["summary"]) == ("failed", True)
    assert [run["status"] for run in (await ledger.read("/v1/reconciliations"))["data"]] == ["failed", "differs"]


async def test_money_that_moves_now_on_an_old_payment_is_found(ledger, provider, dashboard):
    old = "2025-03-01T10:00Z"
    hold, refunded = dashboard.charge(1000, at=old, capture_method="manual"), dashboard.charge(2000, at=old)
    dashboard.charge(3000, at=old)
    dashboard.post(f"payment_intents/{hold['id']}/capture")
    refund = dashboard.post("refunds", payment_intent=refunded["id"], amount=300)
    provider.books.change(refund, created=refunded["created"])
    provider.play("fail_refund", refund["id"])
    dashboard.post("refunds", payment_intent=refunded["id"], amount=400)

    found = await reconciled(ledger, adopt=True)
    assert (found["status"], unmatched(found), found["lacks_history"]) == ("incomplete", [], ["ZAR"])
    balances = await ledger.balances()
    assert (balances["sales"], balances["refunds"]) == (-3000, 400)


async def test_a_charge_settled_in_another_currency_is_converted_and_its_fee_is_in_that_one(
    ledger, provider, dashboard
):
    charge = await ledger.charge(amount=10_000, currency="EUR")
    await ledger.refund(charge["id"], amount=1000)
    for entry, (amount, fee) in zip(provider.all("balance_transaction"), ((200_000, 5900), (-21_000, 0)), strict=True):
        provider.books.change(entry, currency="zar", amount=amount, fee=fee, net=amount - fee)
    for kind, amount in (("stripe_fee", -250), ("reserve_hold", -1000)):
        provider.books.move_money(kind, {"id": charge["provider_charge_id"], "currency": "zar"}, amount)

    assert (await reconciled(ledger, adopt=True))["status"] == "agrees"
    assert await held(ledger) == dashboard.balance() == {"ZAR": 171_850}
    euros, rand = (await ledger.read("/v1/statement"))["data"]
    assert [euros[line] for line in ("charges", "refunds", "fees", "other", "closing")] == [10_000, 1000, 0, -9000, 0]
    assert [rand[line] for line in ("charges", "fees", "other")] == [0, 6150, 178_000]


@pytest.mark.parametrize("adopt", [False, True])
@pytest.mark.parametrize("held_back", ["request", "answer"])
@pytest.mark.parametrize("call", ["POST .*/confirm", "POST /v1/refunds"])
async def test_reconciling_in_the_middle_of_a_call_finds_no_difference(ledger, provider, call, held_back, adopt):
    async def trade():
        await ledger.refund((await ledger.charge())["id"], amount=100)

    fault, trading = provider.upset(call, hold=held_back), asyncio.ensure_future(trade())
    await eventually(lambda: fault.met)

    result = await reconciled(ledger, start=LONG_AGO, end=ledger.services.log.now() + timedelta(hours=1), adopt=adopt)

    assert result["status"] in ("agrees", "incomplete"), unmatched(result)
    assert result["adopted"] if adopt and held_back == "answer" else result["counts"]["in_flight"]
    fault.release.set()
    await trading
    assert provider.kept() == {"order-1": 4899}


@pytest.mark.parametrize("listed", ["payment_intents", "refunds", "balance_transactions"])
async def test_a_list_that_trade_has_overtaken_shows_no_difference(ledger, provider, listed):
    first = await ledger.charge()
    fault, end = provider.upset(f"GET /v1/{listed}", hold="answer"), ledger.services.log.now() + timedelta(hours=1)
    running = asyncio.ensure_future(reconciled(ledger, start=LONG_AGO, end=end, adopt=True))
    await eventually(lambda: fault.met)
    await ledger.charge("order-2")
    await ledger.refund(first["id"], amount=100)
    assert not running.done()

    fault.release.set()

    assert (result := await running)["status"] in ("agrees", "incomplete"), unmatched(result)


@pytest.mark.settings(reconcile_every=0.3)
@pytest.mark.settings(adopt=False)
async def test_the_schedule_books_our_own_fees_and_only_reports_other_codes_payments(ledger, dashboard):
    await ledger.charge()
    dashboard.charge(700)
    await ledger.until("/v1/reconciliations", lambda page: page["data"] and page["data"][0]["differences"] == 1)
    await ledger.until("/v1/balances", lambda page: any(row["account"] == "fees" for row in page["data"]))

    assert await ledger.balances() == {"provider:stripe": 4825, "sales": -4999, "fees": 174}
    oldest = (await ledger.until("/v1/reconciliations", lambda page: len(page["data"]) > 4))["data"][-1]
    displaced = await ledger.until(f"/v1/reconciliations/{oldest['id']}", lambda run: not run["rows_kept"])
    assert (displaced["data"], displaced["totals"]) == ([], oldest["totals"])


@pytest.mark.settings(reconcile_every=0.3, adopt=True)
async def test_the_schedule_adopts_when_told_to(ledger, dashboard):
    dashboard.charge(700, metadata={"reference": "invoice-7"})
    await ledger.until("/v1/charges", lambda page: [charge["reference"] for charge in page["data"]] == ["invoice-7"])


async def test_one_of_many_instances_takes_each_turn(ledger):
    waits = await asyncio.gather(*(take_turn(ledger.services.database, 3600) for _ in range(6)))
    assert sorted(wait > 3000 for wait in waits) == [False, *[True] * 5]


async def test_the_command_exits_1_on_a_difference_and_0_once_it_is_adopted(cli, dashboard):
    dashboard.charge(700, metadata={"order_id": "=order-1"})
    differing, adopting = await cli("reconcile"), await cli("reconcile", "--adopt", "--csv")

    assert (differing.code, adopting.code) == (1, 0)
    assert "only theirs" in differing.out and "ZAR 7.00" in differing.out
    row = next(csv.DictReader(adopting.out.splitlines()))
    assert (row["outcome"], row["reference"], row["their_amount"], row["adopted"]) == (
        "matched",
        "'=order-1",
        "7.00",
        "True",
    )


@pytest.mark.parametrize(
    ("fields", "kind", "amount"),
    [
        ({"type": "payout_failure", "source": "po_1"}, "payout", 500),
        ({"type": "adjustment", "reporting_category": "fee", "source": None}, "fee", 500),
        ({"type": "adjustment", "source": None}, "other", 500),
        ({"type": "topup", "source": {"id": "tu_1", "object": "topup"}}, "other", 500),
        ({"type": "invented_next_year", "currency": "isk"}, "other", 5),
    ],
)
def test_every_entry_finds_an_account(fields, kind, amount):
    entry = read_entry({"id": "txn_1", "amount": 500, "fee": 0, "currency": "zar", "created": 1} | fields)
    assert (entry.kind, entry.amount) == (kind, amount)
