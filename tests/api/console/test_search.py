from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from projections.charges.query_parsing import amounts_in, days_in

TODAY = date(2026, 12, 25)


@pytest.mark.parametrize(
    ("typed", "minor"),
    [
        *((typed, 1999) for typed in ("19.99", "19,99", "R 19.99", "r19,99", "ZAR 19.99", "19.99 zar", "-R19.99")),
        *((typed, 1999) for typed in ("$19.99", "19,99 €", "19. 99", "019.99")),
        *((typed, 129950) for typed in ("1299.5", "1,299.50", "1.299,50", "1 299,50", "R 1'299.50")),
        *((typed, 129900) for typed in ("1299", "1,299", "1.299", "1 299")),
        ("1,23,456.00", 12345600),
        (".50", 50),
    ],
)
def test_an_amount_is_read_as_people_type_it(typed, minor):
    assert amounts_in(typed, ["ZAR"]) == {(minor, "ZAR")}


@pytest.mark.parametrize("typed", ["0", "19.999.1", "4242 19.99", "19 99", "abc 19.99", "c-42", "9" * 13, "٣", "1e5"])
def test_other_text_is_no_amount(typed):
    assert amounts_in(typed, ["ZAR"]) == set()


def test_an_amount_is_scaled_for_each_currency_that_could_hold_it():
    currencies = ["JPY", "KWD", "USD"]

    assert amounts_in("20", currencies) == {(20, "JPY"), (20000, "KWD"), (2000, "USD")}
    assert amounts_in("19.99", currencies) == {(19990, "KWD"), (1999, "USD")}
    assert amounts_in("1.250 KWD", currencies) == {(1250, "KWD"), (1250000, "KWD")}


@pytest.mark.parametrize(
    ("typed", "days"),
    [
        *((typed, ["2026-12-18"]) for typed in ("2026-12-18", "2026/12/18", "18.12.2026", "12/18/2026", "18/12/26")),
        *((typed, ["2026-12-18"]) for typed in ("18 Dec", "dec 18", "18th December 2026", "Dec 18, 2026")),
        ("03/04/2026", ["2026-03-04", "2026-04-03"]),
        ("31 Dec", ["2025-12-31"]),
        ("29 Feb", ["2024-02-29"]),
        ("Yesterday", ["2026-12-24"]),
        *((typed, []) for typed in ("19.12", "2026-13-40", "5 12 2026", "12.05 2026", "0001-01-01", "18 Dec 4242")),
    ],
)
def test_a_day_is_read_in_every_way_that_it_could_be_meant(typed, days):
    assert sorted(map(str, days_in(typed, TODAY))) == days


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

    async def found(q, **query):
        return [charge["reference"] for charge in (await ledger.read("/v1/charges", q=q, **query))["data"]]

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

    for reference in ("#5521", "Shop-Ab12", "order-15521", "INV7730"):
        await ledger.charge(reference, amount=100)
    assert await found("5521") == await found("order #5521") == ["#5521"]
    assert await found("shop-ab12") == await found("SHOP-AB12 1.00") == ["Shop-Ab12"]
    assert await found("7730") == ["INV7730"]
    assert await found("521") == await found("ab12") == []

    page = await ledger.read("/v1/charges", q="19.99", limit=1)
    assert await found("19.99", limit=1, cursor=page["next_cursor"]) == ["order-1001"]
    for q in ("a\0", "a " * 13, "a" * 401):
        refused = await ledger.get("/v1/charges", params={"q": q})
        assert (refused.status_code, refused.json()["errors"][0]["field"]) == (400, "q")
