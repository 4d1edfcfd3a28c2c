from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

import pytest


async def references(ledger, q, **query):
    return [charge["reference"] for charge in (await ledger.read("/v1/charges", q=q, **query))["data"]]


@pytest.mark.settings(timezone="Pacific/Kiritimati")
async def test_a_search_finds_a_charge_by_whatever_an_agent_has(ledger):
    first = await ledger.charge("order-1001", amount=1999, email="Payer@Example.com", provider_customer="cus_1")
    refund = await ledger.refund(first["id"], amount=500)
    await ledger.charge("INV 2026  07", amount=1999, currency="USD", customer="c-7")
    await ledger.charge("order-1003", amount=1999, currency="JPY", customer="c-7")
    hold = await ledger.charge("100%_'", amount=9000, customer="c-8", capture=False)
    await ledger.do(f"/v1/charges/{hold['id']}/capture", {"amount": 7550})
    await ledger.settled(hold["id"])
    day = datetime.fromisoformat(first["created_at"]).astimezone(ZoneInfo("Pacific/Kiritimati"))
    last4 = first["card"]["last4"]
    found = partial(references, ledger)

    for q in (
        *("payer@example.com", "  PAYER@EXAMPLE.COM\u200b ", "<payer@example.com>,", "payer @ example.com"),
        *("order-1001", "#ORDER-1001", "order 1001", "c-42", "cus_1", "19.99 ZAR"),
        *(first["id"], first["provider_payment_id"], first["provider_charge_id"], first["id"].upper()),
        *(refund["id"], refund["provider_refund_id"]),
        f"payer@example.com R 19,99 on {day:%d %b}, visa ending {last4}",
        *(f"{last4} ZAR 19.99", f"c-42 {last4} R 19.99", f"19.99 zar {last4}", f"c-42 card ending with {last4} 19.99"),
        *("A Name <payer@example.com>", '"Name, A"<payer@example.com> 19.99', "1001", "#1001", "Order-1001"),
        f"c-42 •••• {last4} {day:%Y-%m-%d %H:%M}",
    ):
        assert await found(q) == ["order-1001"], q
    assert await found("19,99") == ["INV 2026  07", "order-1001"]
    assert await found("1999") == ["order-1003"]
    assert await found("INV 2026  07") == await found("c-7 19.99") == ["INV 2026  07"]
    assert await found("75.50") == await found("90") == await found("100%_'") == ["100%_'"]
    for q in ("%", "c-42 c-7", "c-42 nonsense", "c-42 2020-01-01", "other@example.com", "order"):
        assert await found(q) == [], q
    assert await found("19.99", customer="c-7") == ["INV 2026  07"]
    assert len(await found("  ")) == 4


async def test_a_search_pages_and_keeps_its_words(ledger):
    for reference in ("order-1", "order-2"):
        await ledger.charge(reference, amount=1999, customer=reference)
    page = await ledger.read("/v1/charges", q="19.99", limit=1)

    assert await references(ledger, "19.99", limit=1, cursor=page["next_cursor"]) == ["order-1"]


async def test_a_reference_is_found_by_its_whole_number_and_by_no_other_part(ledger):
    found = partial(references, ledger)
    for reference in ("#5521", "Shop-Ab12", "order-15521", "INV7730"):
        await ledger.charge(reference, amount=100)
    assert await found("5521") == await found("order #5521") == ["#5521"]
    assert await found("shop-ab12") == await found("SHOP-AB12 1.00") == ["Shop-Ab12"]
    assert await found("7730") == ["INV7730"]
    assert await found("521") == await found("ab12") == []


async def test_a_search_that_is_too_long_or_holds_nul_is_refused(ledger):
    for q in ("a\0", "a " * 13, "a" * 401):
        refused = await ledger.get("/v1/charges", params={"q": q})
        assert (refused.status_code, refused.json()["errors"][0]["field"]) == (400, "q")
