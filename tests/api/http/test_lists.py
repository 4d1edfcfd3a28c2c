"""Orders, charges, refunds and disputes as lists and files."""

import csv
import io
import json

import httpx
import pytest
from structlog.testing import capture_logs

from ledger.domain.refusals import Code, Refusal
from projections.engine import reader
from projections.engine.follower import Follower
from tests.api.console.conftest import visitor  # noqa: F401
from tests.api.guard.old_code import INTENTS, made, old_code
from tests.support.client import Client
from tests.support.damage import applied, bring_in, charged
from tests.support.in_process import running_ledger
from tests.support.steps import path, refusal, told

DECLINED = "pm_card_visa_chargeDeclinedInsufficientFunds"


async def names(ledger, route, **query):
    """Read one to a page, so that every cursor is used."""
    found, page = [], {"next_cursor": None}
    while not found or page["next_cursor"]:
        page = await ledger.read(route, limit=1, **query, **({"cursor": page["next_cursor"]} if found else {}))
        found += [each["reference"] for each in page["data"]] or [None]
    return [name for name in found if name]


async def test_a_billing_run_is_one_query_and_leaves_out_who_has_since_paid(ledger):
    for member in "cab":
        await ledger.charge(f"jan_{member}", payment_method=DECLINED, customer=member)
    await ledger.charge("jan_a", amount=1000, currency="USD")
    await ledger.charge("janxa", payment_method=DECLINED)
    hold = await ledger.charge("jan_d", capture=False)
    await ledger.settled((await ledger.do(path(hold, "capture"), {"amount": 700}))["id"])

    unpaid = await ledger.read("/v1/references", prefix="jan_", state="unpaid", totals=True)

    assert unpaid["data"] == [await ledger.read(f"/v1/references/jan_{member}") for member in "bc"]
    assert unpaid["data"][0]["last_failure"]["decline_code"] == "insufficient_funds"
    assert (unpaid["count"], unpaid["totals"]) == (2, [{"currency": "ZAR", "count": 2, "amount": 9998}])
    paid = await ledger.read("/v1/references", state="paid", totals=True, limit=1)
    assert [(total["currency"], total["amount"]) for total in paid["totals"]] == [("USD", 1000), ("ZAR", 700)]
    assert await names(ledger, "/v1/references") == ["jan_d", "janxa", "jan_b", "jan_a", "jan_c"]
    assert await names(ledger, "/v1/references", prefix="jan_") == ["jan_a", "jan_b", "jan_c", "jan_d"]
    assert await names(ledger, "/v1/references", min_amount=700, max_amount=1000) == ["jan_d", "jan_a"]
    assert await names(ledger, "/v1/references", min_amount=1001) == ["janxa", "jan_b", "jan_c"]
    assert await names(ledger, "/v1/references", currency="usd") == ["jan_a"]
    assert await names(ledger, "/v1/references", customer="b") == ["jan_b"]
    assert await names(ledger, "/v1/charges", prefix="jan_a") == ["jan_a", "jan_a"]


async def test_a_refund_names_who_asked_unless_it_was_made_outside_the_ledger(ledger, provider):
    first, second = await ledger.charge("order-1"), await ledger.charge("order-2", customer="c-7")
    _, secret = await ledger.services.keys.create("tests", "shop", "app")
    async with Client(str(ledger.base_url), secret) as shop:
        asked = await shop.do(path(first, "refunds"), {"amount": 2000, "on_behalf_of": "staff-12"})
        by_address = await shop.command(path(first, "refunds"), {"amount": 1, "on_behalf_of": "ann@example.com"})
    await ledger.settled(asked["id"])
    provider.play("refund_in_dashboard", second["provider_payment_id"], 300)
    await told(ledger, provider, second)

    async def listed(**query):
        return [
            (r["amount"], r["actor"], r["on_behalf_of"]) for r in (await ledger.read("/v1/refunds", **query))["data"]
        ]

    ours, theirs = (2000, "shop", "staff-12"), (300, None, None)
    assert (asked["actor"], asked["on_behalf_of"]) == ("shop", "staff-12")
    assert refusal(by_address) == (400, "invalid_request")
    assert sorted(await listed(status="succeeded")) == [theirs, ours]
    assert await listed(min_amount=301) == await listed(actor="shop") == await listed(prefix="order-1") == [ours]
    assert await listed(customer="c-7") == await listed(charge=second["provider_charge_id"]) == [theirs]
    assert await listed(status="failed") == await listed(currency="USD") == await listed(charge="chg_none") == []


async def test_a_cleanups_refund_names_who_applied_it(ledger, provider):
    await bring_in(ledger.services, charged(provider, "order-1"))
    await applied(ledger, await ledger.do("/v1/cleanups", {"notify": False}))

    (refund,) = (await ledger.read("/v1/refunds"))["data"]

    assert (refund["actor"], refund["on_behalf_of"]) == ("cleanup", "admin")


async def test_a_list_by_updated_at_finds_an_old_charge_that_was_disputed_overnight(ledger, provider):
    old, _ = await ledger.charge("order-1"), await ledger.charge("order-2")
    provider.play("open_chargeback", old["provider_payment_id"])
    disputed = await told(ledger, provider, old)
    (dispute,) = disputed["disputes"]
    night = dispute["updated_at"]

    assert await names(ledger, "/v1/charges", by="updated_at") == ["order-2", "order-1"]
    assert await names(ledger, "/v1/charges", by="updated_at", **{"from": night}) == ["order-1"]
    assert await names(ledger, "/v1/charges", by="updated_at", to=night) == ["order-2"]
    assert await names(ledger, "/v1/charges", **{"from": night}) == []
    page = await ledger.read("/v1/disputes", by="updated_at", status="needs_response", **{"from": night})
    assert page["data"] == [dispute | {"charge": old["id"], "currency": "ZAR"}]


async def test_a_file_is_in_major_units_safe_in_a_spreadsheet_and_has_addresses_only_for_those_who_may(ledger):
    charge = await ledger.charge("=1+1", email="ann@example.com", description="Café, @SUM(A1)")
    await ledger.charge("order-2", currency="JPY", amount=500)
    await ledger.refund(charge["id"], amount=150)
    _, secret = await ledger.services.keys.create("tests", "shop", "app")

    table = await ledger.get("/v1/charges", params={"format": "csv"})
    lines = await ledger.get("/v1/charges", params={"format": "jsonl"})

    rows = csv.DictReader(io.StringIO(table.text))
    assert [(row["reference"], row["amount"], row["amount_refunded"], row["email"]) for row in rows] == [
        ("order-2", "500", "0", ""),
        ("'=1+1", "49.99", "1.50", "ann@example.com"),
    ]
    page = await ledger.read("/v1/charges")
    expected = [each | {"email": email} for each, email in zip(page["data"], (None, "ann@example.com"), strict=True)]
    assert [json.loads(line) for line in lines.text.splitlines()] == expected
    headers = [lines.headers[f"Onceledger-{name}"] for name in ("Count", "Position", "Hash")]
    assert headers == ["2", str(page["position"]), page["hash"]]
    async with Client(str(ledger.base_url), secret) as shop:
        for route in ("/v1/references", "/v1/charges", "/v1/refunds"):
            for query in ({"format": "csv"}, {"format": "jsonl"}):
                assert "ann@" in (await ledger.get(route, params=query)).text
                theirs = (await shop.get(route, params=query)).text
                assert charge["id"] in theirs and "ann@" not in theirs


async def test_what_would_give_a_wrong_list_is_refused(ledger, subtests):
    await ledger.charge("order-1"), await ledger.charge("order-2")
    page = await ledger.read("/v1/charges", changed_since=0, limit=1)
    position, other = page["position"], "ab" * 32
    invalid, diverged = (400, "invalid_request"), (409, "log_diverged")
    for url, expected in {
        "charges?changed_since=0&status=failed": invalid,
        "charges?changed_since=0&q=order-1": invalid,
        "charges?changed_since=0&by=updated_at&to=2030-01-01T00:00:00Z": invalid,
        "charges?changed_since=0&currency=ZAR": invalid,
        "charges?changed_since=0&max_amount=5000": invalid,
        "charges?changed_since=0&customer=cus_1": invalid,
        "refunds?from=2030-01-02T00:00:00Z&to=2030-01-01T00:00:00Z": invalid,
        "references?changed_since=0&state=unpaid": invalid,
        "references?changed_since=0&min_amount=5": invalid,
        "refunds?changed_since=0&customer=c-42": invalid,
        "disputes?status=opened": invalid,
        "disputes?min_amount=2&max_amount=1": invalid,
        "charges?format=csv&limit=5": invalid,
        f"charges?after_hash={other}": invalid,
        f"charges?cursor={page['next_cursor']}": invalid,
        f"refunds?changed_since={position}&after_hash={other}": diverged,
        f"refunds?changed_since={position}&after_hash={other}&format=csv": diverged,
        f"references?changed_since={position + 1000}": diverged,
    }.items():
        with subtests.test(url):
            assert refusal(await ledger.get(f"/v1/{url}")) == expected


async def test_the_longest_reference_fits_in_a_cursor(ledger):
    reference = "\U0001f600" * 254
    for last in "ab":
        await ledger.charge(reference + last)

    assert await names(ledger, "/v1/references", prefix=reference) == [reference + "a", reference + "b"]


@pytest.mark.settings(guard="enforce")
async def test_an_order_that_was_declined_through_the_guard_is_unpaid_until_another_card_pays(ledger):
    async with old_code(ledger) as shop:
        await shop.pay("chargeDeclined", order="declined")
        made(await shop.page())
        changing = made(await shop.intent(order="changing"))
        before = await ledger.read("/v1/charges", changed_since=0)
        made(await shop.call(f"{INTENTS}/{changing['id']}", {"amount": 9000}))

        (owed,) = (await ledger.read("/v1/references", state="unpaid"))["data"]
        assert (owed["reference"], owed["last_failure"]["code"], owed["can_retry"]) == (
            "declined",
            "card_declined",
            False,
        )
        (changed,) = (await ledger.read("/v1/charges", changed_since=before["position"]))["data"]
        assert changed["amount"] == 9000
        made(await shop.pay(order="declined"))

    rows = csv.DictReader(io.StringIO((await ledger.get("/v1/references?format=csv")).text))
    assert [(row["reference"], row["state"], row["amount"]) for row in rows] == [
        ("changing", "pending", "90.00"),
        ("order-1", "pending", "49.99"),
        ("declined", "paid", "49.99"),
    ]


async def test_any_text_survives_a_prefix_and_a_file(ledger):
    references = ["50%", "50x", 'a,"b\nc', "a\\b", "a/b", "l\u2028m\x85n\u2029"]
    for reference in references:
        await ledger.charge(reference)

    for prefix in ("50%", 'a,"b\n', "a\\", "a/"):
        assert await names(ledger, "/v1/references", prefix=prefix) == [r for r in references if r.startswith(prefix)]
    table, lines = [await ledger.get("/v1/charges", params={"format": name}) for name in ("csv", "jsonl")]
    assert [row["reference"] for row in csv.DictReader(io.StringIO(table.text))] == references[::-1]
    assert [json.loads(line)["reference"] for line in lines.iter_lines()] == references[::-1]


async def test_a_download_that_breaks_off_does_not_pass_for_whole(ledger, visitor, monkeypatch):  # noqa: F811
    await ledger.charge()
    auditor = await visitor("auditor-1", "auditor")

    async def away(*_):
        raise Refusal(Code.DATABASE_UNAVAILABLE, "The database is away.")

    monkeypatch.setattr("api.presenting.list_files.addresses_of", away)
    for client, route in ((ledger, "/v1/charges"), (auditor, "/console/charges")):
        with capture_logs(), pytest.raises(httpx.RemoteProtocolError, match="incomplete"):
            await client.get(f"{route}?format=csv")


async def test_a_stale_page_gives_its_age_and_a_position_that_misses_nothing(settings, monkeypatch):
    monkeypatch.setattr(reader, "PATIENCE_SECONDS", 0.05)
    async with running_ledger(settings, roles=("worker",)) as ledger:
        charge = await ledger.charge()
        page = await ledger.read("/v1/charges", changed_since=0)
        assert refusal(await ledger.get("/v1/charges?format=csv")) == (503, "reports_behind")
        await Follower(ledger.services.store).catch_up()
        later = await ledger.read("/v1/charges", changed_since=page["position"], after_hash=page["hash"])

    assert page["stale"] and page["stale_since"] and page["data"] == []
    assert later["data"] == [charge]
