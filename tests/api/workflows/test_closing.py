import json
from datetime import UTC, datetime

import pytest

from api.workflows import reconcile
from ledger.domain.observe.export_rows import ExportedCharge
from ledger.payments.importing import import_charges
from tests.projections.books.test_books import figures
from tests.support.running import LONG_AGO, close, reconciled

MARCH, APRIL, MAY = (datetime(2025, month, 1, tzinfo=UTC) for month in (3, 4, 5))


async def last_close(ledger):
    return json.loads((await ledger.services.store.read_stream("operations:books"))[-1].data)


async def runs(ledger):
    return [(run["from"][:10], run["to"][:10]) for run in (await ledger.read("/v1/reconciliations"))["data"]][::-1]


async def test_a_close_first_records_each_open_month_that_no_run_has_covered(ledger, dashboard):
    dashboard.charge(10_000, at="2025-03-10T10:00Z")
    dashboard.charge(2000, at="2025-04-10T10:00Z")
    await reconciled(ledger, start=MARCH, end=APRIL, adopt=True)
    await reconciled(ledger, start=APRIL, end=MAY)  # which records nothing

    first = await ledger.command("/v1/books/close", {"to": MAY.isoformat()}, "close-1")
    assert (first.status_code, first.json()["code"]) == (409, "reconciling")
    assert (await close(ledger, MAY, key="close-1")).json()["closed_until"] == "2025-05-01T00:00:00Z"

    assert (await figures(ledger, month="2025-04"))["closing"] == dashboard.balance()["ZAR"]
    assert (await runs(ledger))[2:] == [("2025-04-01", "2025-05-01")]
    assert await last_close(ledger) == {"until": "2025-05-01T00:00:00Z", "differences": 0, "unreconciled": False}


async def test_a_run_from_before_the_month_ended_does_not_count(ledger, dashboard):
    dashboard.charge(1000)
    await reconciled(ledger, start=MARCH, end=datetime(2999, 1, 1, tzinfo=UTC), adopt=True)

    answer = await ledger.command("/v1/books/close", {"to": ledger.services.log.now().isoformat()})
    assert answer.json()["code"] == "reconciling"


async def test_what_was_posted_after_the_run_is_checked_and_a_difference_needs_a_reason(ledger, dashboard):
    dashboard.charge(10_000, at="2025-03-10T10:00Z")
    await reconciled(ledger, start=MARCH, end=APRIL, adopt=True)
    stranger = ExportedCharge("ch_of_another_account", MARCH.replace(day=12), 5000, "ZAR")
    await import_charges(ledger.services.log, "operator", [stranger])

    refused = await close(ledger, APRIL)
    assert (refused.status_code, refused.json()["code"]) == (409, "not_reconciled")
    assert "2025-03: The ledger and the provider differ: 1 only ours" in refused.json()["detail"]
    assert (await ledger.read("/v1/books"))["closed_until"] is None

    assert (await close(ledger, APRIL, reason="Old account")).is_success
    assert (await last_close(ledger)).items() >= {"reason": "Old account", "differences": 1}.items()


@pytest.mark.parametrize("opening_comes", ["first", "last"])
async def test_a_run_that_did_not_judge_the_balance_cannot_close_on_a_wrong_opening(ledger, dashboard, opening_comes):
    dashboard.charge(2000, at="2024-06-01T10:00Z")
    dashboard.charge(10_000, at="2025-03-10T10:00Z")
    if opening_comes == "last":
        await reconciled(ledger, start=MARCH, end=APRIL, adopt=True)
    await ledger.do("/v1/books/opening", {"amount": 0, "currency": "ZAR", "at": MARCH.isoformat()})
    if opening_comes == "first":
        assert (await close(ledger, MAY)).json()["code"] == "not_reconciled"

    assert "2025-03: The ledger and the provider differ" in (await close(ledger, APRIL)).json()["detail"]


async def test_what_the_same_person_imports_while_the_run_ends_is_checked_too(ledger, dashboard, monkeypatch):
    dashboard.charge(10_000, at="2025-03-10T10:00Z")
    balance_after = reconcile.balance_after

    async def import_first(*arguments):
        await import_charges(ledger.services.log, "admin", [ExportedCharge("ch_elsewhere", MARCH, 5000, "ZAR")])
        return await balance_after(*arguments)

    monkeypatch.setattr(reconcile, "balance_after", import_first)
    assert "1 only ours" in (await close(ledger, APRIL)).json()["detail"]


async def test_a_month_that_cannot_be_reconciled_needs_a_reason(ledger, provider):
    provider.upset("GET /v1/balance_transactions", times=1000, status=403, message="No permission.")

    refused = (await close(ledger, APRIL)).json()
    assert refused["code"] == "not_reconciled" and "could not be reconciled" in refused["detail"]
    assert (await close(ledger, APRIL, reason="The key is being replaced")).is_success
    assert (await last_close(ledger))["unreconciled"]


@pytest.mark.settings(adopt=False)
async def test_a_close_adopts_nothing_where_adopting_is_off(ledger, dashboard):
    dashboard.charge(10_000, at="2025-03-10T10:00Z")

    assert "1 only theirs" in (await close(ledger, APRIL)).json()["detail"]
    assert (await ledger.read("/v1/charges"))["data"] == []


async def test_the_command_reconciles_by_itself_back_to_the_month_of_a_refunded_payment(ledger, cli, dashboard):
    payment = dashboard.charge(10_000, at="2025-03-10T10:00Z")
    dashboard.charge(3000, at="2025-03-11T10:00Z")
    clock, dashboard.provider.books.clock = dashboard.provider.books.clock, APRIL.replace(day=2).timestamp
    dashboard.post("refunds", payment_intent=payment["id"], amount=500)
    dashboard.provider.books.clock = clock

    closed = await cli("books", "close", "2025-04")

    assert closed.code == 0, closed
    assert (await figures(ledger, month="2025-04"))["closing"] == dashboard.balance()["ZAR"]


async def test_an_import_from_before_the_opening_balance_is_not_counted_twice(ledger, cli, tmp_path):
    await ledger.do("/v1/books/opening", {"amount": 9680, "currency": "ZAR", "at": APRIL.isoformat()})
    export = tmp_path / "payments.csv"
    export.write_text("id,Created date (UTC),Amount,Currency,Status\nch_1,2025-03-27 10:00:00,100.00,zar,Paid\n")

    assert (imported := await cli("import", str(export))).code == 0, imported
    assert (await figures(ledger, month="2025-03"))["charges"] == 10_000
    assert await figures(ledger, month="2025-04") == {"opening": 9680, "closing": 9680}


async def set_opening(ledger, amount, at):
    await ledger.do("/v1/books/opening", {"amount": amount, "currency": "ZAR", "at": at.isoformat()})


async def warnings(ledger, month):
    return " ".join((await ledger.read("/v1/statement", month=month))["warnings"])


@pytest.mark.parametrize("may_read_balance", [True, False])
@pytest.mark.parametrize("mend", ["opening", "history"])
async def test_a_close_without_the_earlier_history_is_refused_until_mended(
    ledger, provider, dashboard, may_read_balance, mend
):
    for day in ("01-10", "03-10"):
        dashboard.charge(10_000, at=f"2025-{day}T10:00Z")
    if not may_read_balance:
        provider.upset("GET /v1/balance", times=1000, status=403)

    refused = (await close(ledger, APRIL)).json()
    assert refused["code"] == "not_reconciled"
    assert "Set an opening balance" in refused["detail"] and "reconcile --adopt --from" in refused["detail"]

    await (set_opening(ledger, 9680, MARCH) if mend == "opening" else reconciled(ledger, start=LONG_AGO, adopt=True))
    assert (await close(ledger, APRIL)).is_success
    assert (await figures(ledger, month="2025-03"))["closing"] == 19_360


async def test_the_month_before_an_opening_balance_closes_at_the_providers_figure(ledger, dashboard):
    dashboard.charge(10_000, at="2025-03-10T10:00Z")
    await set_opening(ledger, 9680, APRIL)

    assert (await reconciled(ledger, start=MARCH, end=APRIL, adopt=True))["status"] == "agrees"
    assert (await close(ledger, APRIL)).is_success
    assert await figures(ledger, month="2025-03") == {"charges": 10_000, "fees": 320, "closing": 9680}
    assert await figures(ledger, month="2025-04") == {"opening": 9680, "closing": 9680}
    assert await warnings(ledger, "2025-03") == await warnings(ledger, "2025-04") == ""


async def test_a_first_close_reconciles_a_month_before_the_opening_balance(ledger, dashboard):
    known = dashboard.charge(10_000, at="2025-03-10T10:00Z")
    dashboard.charge(2000, at="2025-03-11T10:00Z")
    row = ExportedCharge(known["latest_charge"], MARCH.replace(day=10, hour=10), 10_000, "ZAR")
    await import_charges(ledger.services.log, "operator", [row])
    await set_opening(ledger, theirs := dashboard.balance()["ZAR"], APRIL)

    assert (await close(ledger, MAY)).is_success
    assert await figures(ledger, month="2025-03") == {"charges": 12_000, "fees": 12_000 - theirs, "closing": theirs}
    assert await figures(ledger, month="2025-04") == {"opening": theirs, "closing": theirs}


async def test_a_later_opening_balance_does_not_vouch_for_a_month_that_lacks_history(ledger, cli, dashboard):
    for day in ("01-10", "03-10"):
        dashboard.charge(10_000, at=f"2025-{day}T10:00Z")
    await set_opening(ledger, 19_360, APRIL)
    assert (await reconciled(ledger, start=MARCH, end=APRIL, adopt=True))["status"] == "incomplete"
    assert (await reconciled(ledger, start=MARCH, end=MAY, adopt=True))["status"] == "agrees"

    assert "may not be the provider's" in await warnings(ledger, "2025-03")
    assert (await cli("books", "close", "2025-03")).code != 0
    assert (await close(ledger, APRIL, reason="The books begin in April")).is_success
    assert (await last_close(ledger))["unreconciled"]

    filed = await ledger.read("/v1/statement", month="2025-03")
    await reconciled(ledger, start=LONG_AGO, adopt=True)
    assert await ledger.read("/v1/statement", month="2025-03") == filed
    assert await figures(ledger, month="2025-04") == {"opening": 19_360, "closing": 19_360}


async def test_an_offset_inside_a_reopened_month_is_moved_out_of_it(ledger, dashboard):
    await set_opening(ledger, 9680, APRIL)
    assert (await close(ledger, APRIL)).is_success
    dashboard.charge(10_000, at="2025-03-10T10:00Z")
    await reconciled(ledger, start=MARCH, end=APRIL, adopt=True)
    await ledger.do("/v1/books/reopen", {"from": MARCH.isoformat(), "reason": "Closed too soon"})
    assert await warnings(ledger, "2025-03")

    assert (await reconciled(ledger, start=MARCH, end=APRIL, adopt=True))["status"] == "agrees"
    assert (await close(ledger, APRIL)).is_success
    assert (await figures(ledger, month="2025-03"))["closing"] == 9680
    assert await figures(ledger, month="2025-04") == {"opening": 9680, "closing": 9680}


async def test_old_history_that_a_webhook_brings_is_told_of_until_a_close_offsets_it(ledger, provider, dashboard):
    await set_opening(ledger, 9680, APRIL)
    dashboard.charge(10_000, at="2025-03-10T10:00Z", metadata={"order_id": "order-1"})
    await ledger.take_webhooks(provider)
    await ledger.until("/v1/statement?month=2025-04", lambda it: it["data"][0]["closing"] != 9680)
    assert "ZAR 100.00 too high" in await warnings(ledger, "2025-04")

    assert (await close(ledger, MAY)).is_success
    assert await figures(ledger, month="2025-04") == {"opening": 9680, "closing": 9680}
    assert await warnings(ledger, "2025-04") == ""
