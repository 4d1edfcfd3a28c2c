"""Each check on the books is shown a wrong posting, and must say so."""

from datetime import UTC, datetime

import pytest

from ledger.books import postings
from ledger.domain.events.books import PostingCorrected
from ledger.store.records import Append, Write
from projections.audit.verify import verify_database
from tests.support.postgres import sql
from tests.support.running import LONG_AGO, reconciled, unmatched

MARCH = {"start": datetime(2025, 3, 1, tzinfo=UTC), "end": datetime(2025, 4, 1, tzinfo=UTC)}


@pytest.fixture
async def sale(ledger, dashboard):
    sale = dashboard.charge(10_000, at="2025-03-10T10:00Z", metadata={"order_id": "order-1"})
    assert (await reconciled(ledger, **MARCH, adopt=True))["status"] == "agrees"
    return sale


async def check_of_march(ledger):
    (check,) = (await ledger.read("/v1/statement", month="2025-03"))["checks"]
    return check["postings"], check["entries"]


async def plant(ledger, source_id, *postings):
    events = [
        PostingCorrected(source_id=source_id, account=account, amount=amount, currency="ZAR", provider_time=at)
        for account, amount, at in postings
    ]
    services = ledger.services
    await services.store.append(Append([Write(f"corrections:{source_id}", 0, events)], "test", services.log.now()))


@pytest.mark.parametrize(
    ("wrong", "net"),
    [
        ([("sales", 1, "2025-03-10T10:00Z")], 9681),
        ([("sales", -500, "2025-03-10T10:00Z"), ("sales", 500, "2025-03-11T10:00Z")], 9680),
        ([("sales", -500, "2025-03-10T10:00Z"), ("suspense", 500, "2025-03-10T10:00Z")], 9680),
    ],
    ids=["amount", "day", "account"],
)
async def test_a_wrong_posting_in_the_log_is_a_difference_until_it_is_corrected(ledger, sale, wrong, net):
    await plant(ledger, sale["latest_charge"], *wrong)

    found = await reconciled(ledger, **MARCH)
    (row,) = [row for row in found["data"] if row["outcome"] != "matched"]
    assert (found["status"], row["kind"], row["reference"]) == ("differs", "postings", "order-1")
    assert (row["ours"]["amount"], row["theirs"]["amount"]) == (10_000 + wrong[0][1], 10_000)
    assert row["occurred_at"] == "2025-03-10T10:00:00Z"
    assert row["provider_url"] == f"https://dashboard.stripe.com/test/payments/{sale['id']}"
    assert found["movements"] == [{"currency": "ZAR", "ours": net, "theirs": 9680}]
    assert await check_of_march(ledger) == (net, 9680)

    assert (await reconciled(ledger, **MARCH, adopt=True))["status"] == "agrees"
    assert await ledger.balances() == {"provider:stripe": 9680, "sales": -10_000, "fees": 320} | (
        {"suspense": 0} if wrong[-1][0] == "suspense" else {}
    )


async def test_a_posting_for_something_that_the_provider_never_had_is_a_difference(ledger, sale):
    await plant(ledger, "ch_nowhere", ("sales", 500, "2025-03-10T10:00Z"))

    for adopt in (False, True):
        assert unmatched(await reconciled(ledger, **MARCH, adopt=adopt)) == [("only_ours", "postings", 500)]


@pytest.mark.parametrize(
    ("change", "kinds"),
    [("postings SET inflow = 10001", ["postings", "total"]), ("posting_sums SET inflows = 10001", ["total"])],
)
async def test_a_wrong_posting_in_the_reports_fails_reconciling_and_verifying(
    ledger, sale, database_url, change, kinds
):
    sql(database_url, f"UPDATE onceledger_projections.{change} WHERE account = 'sales'")

    assert [kind for _, kind, _ in unmatched(await reconciled(ledger, **MARCH, adopt=True))] == kinds
    assert (await verify_database(ledger.services.store)).fault.check == "projections"


async def test_verifying_finds_a_rule_that_posts_another_amount_than_the_event_states(ledger, sale, monkeypatch):
    await ledger.refund((await ledger.read("/v1/charges"))["data"][0]["id"], amount=100)
    assert (await verify_database(ledger.services.store)).ok
    held = postings._held
    monkeypatch.setattr(postings, "_held", lambda charge: [(account, 2 * net) for account, net in held(charge)])

    assert "posts -200 to refunds, and states -100 ZAR" in (await verify_database(ledger.services.store)).fault.detail


async def test_money_that_a_final_payment_does_not_explain_stays_a_difference_in_every_later_period(
    ledger, provider, sale
):
    (entry,) = provider.all("balance_transaction")
    provider.books.change(entry, amount=10_050, net=9730)

    assert unmatched(await reconciled(ledger, **MARCH, adopt=True)) == [("different", "postings", 10_050)]
    assert await ledger.balances() == {"provider:stripe": 9730, "sales": -10_000, "fees": 320, "suspense": -50}
    head = await ledger.services.store.head()
    assert unmatched(await reconciled(ledger, adopt=True)) == [("different", "postings", 10_050)]
    assert await ledger.services.store.head() == head


@pytest.fixture
def older_trade(dashboard, sale):
    dashboard.charge(2000, at="2024-06-01T10:00Z")
    dashboard.charge(3000)


async def open_with(ledger, amount):
    await ledger.do("/v1/books/opening", {"amount": amount, "currency": "ZAR", "at": LONG_AGO.isoformat()})


async def test_books_that_lack_earlier_history_are_not_said_to_agree(ledger, provider, older_trade):
    found = await reconciled(ledger, **MARCH)
    assert found["balances"] == [{"currency": "ZAR", "ours": 9680, "theirs": 9680 + 1912, "checked": False}]
    assert found["status"] == "incomplete" and "agrees" not in found["summary"]

    provider.upset("GET /v1/balance", status=403)
    assert (await reconciled(ledger, **MARCH))["status"] == "incomplete"


async def test_the_providers_balance_counts_once_the_books_have_an_opening_balance(ledger, older_trade):
    await open_with(ledger, 1900)
    assert unmatched(await reconciled(ledger, **MARCH)) == [("different", "balance", 11_592)]

    await open_with(ledger, 1912)
    found = await reconciled(ledger, **MARCH)
    assert found["balances"] == [{"currency": "ZAR", "ours": 11_592, "theirs": 11_592, "checked": True}]
    assert found["status"] == "agrees" and "Only the period" not in found["summary"]


async def test_a_run_that_may_not_read_the_balance_says_that_it_left_it_out(ledger, provider, older_trade):
    await open_with(ledger, 1912)
    provider.upset("GET /v1/balance", status=403)

    found = await reconciled(ledger, **MARCH)
    assert (found["status"], found["balances"]) == ("agrees", [])
    assert "the provider's balance was not read" in found["summary"]
