"""Orders, charges, refunds and disputes as lists and files."""

import csv
import io
import json

from tests.support.client import Client
from tests.support.damage import applied, bring_in, charged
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
