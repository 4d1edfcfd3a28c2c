from pathlib import Path

from ledger.providers.stripe.export import Export
from ledger.service.importing import import_charges
from projections.audit.verify import verify_database
from tests.books.running import reconciled
from tests.incident.conftest import mailbox  # noqa: F401
from tests.support.client import order
from tests.support.postgres import sql

EXPORT = """id,Created date (UTC),Amount,Currency,Status,Customer ID,Customer Email,Description
ch_1,2025-03-01 10:00:00,10.00,zar,Paid,,guest@example.com,Order for guest@example.com
ch_2,2025-03-01 10:00:30,10.00,zar,Paid,,GUEST@example.com,Order for guest@example.com
ch_3,2025-03-02 10:00:00,20.00,zar,Paid,cus_42,old.address@example.com,
ch_4,2025-03-03 10:00:00,30.00,zar,Paid,,bystander@example.com,
"""
NEWER_ROWS = """ch_5,2025-03-04 10:00:00,40.00,zar,Paid,,Guest@example.com,
ch_6,2025-03-05 10:00:00,50.00,zar,Paid,,never.seen@example.com,
"""
ERASED = ("customer@example.com", "old.address@example.com", "guest@example.com", "never.seen@example.com")


def everything_in(url):
    """Every row of every table in every schema, as text in lower case."""
    tables = sql(url, "SELECT format('%I.%I', schemaname, relname) FROM pg_stat_user_tables")
    return "\n".join(row for (table,) in tables for (row,) in sql(url, f"SELECT t::text FROM {table} t")).lower()


def addresses_in(url):
    dump = everything_in(url)
    known = (*ERASED, "bystander@example.com")
    return {address for address in known if address in dump or address.encode().hex() in dump}


async def import_export(ledger, text):
    Path("export.csv").write_text(text)
    await import_charges(ledger.services.log, "operator-1", list(Export(Path("export.csv")).charges()))


async def reports(ledger):
    found = {path: await ledger.read(f"/v1/{path}") for path in ("balances", "statement", "postings", "duplicates")}
    return {path: report["data"] for path, report in found.items()}


async def test_an_erased_address_is_nowhere_in_the_database_and_stays_out(
    mailbox,  # noqa: F811
    ledger,
    provider,
    dashboard,
    database_url,
    cli,
):
    await ledger.charge(email="Customer@example.com", provider_customer="cus_42")
    dashboard.charge(metadata={"order_id": "order-1"}, receipt_email="customer@example.com")
    await ledger.take_webhooks(provider)
    await reconciled(ledger, adopt=True)
    cleanup = await ledger.do("/v1/cleanups")
    await ledger.do(f"/v1/cleanups/{cleanup['id']}/apply")
    await ledger.until(f"/v1/cleanups/{cleanup['id']}", lambda found: found["status"] == "done")
    assert len(mailbox.messages) == 1
    await import_export(ledger, EXPORT)
    before = await reports(ledger)
    assert len(before["duplicates"]) == 1
    assert addresses_in(database_url) == {*ERASED[:3], "bystander@example.com"}

    request = {"customer": "c-42", "reason": "Asked by customer@example.com"}
    erasure = await ledger.do("/v1/erasures", request, key="erase-1")
    assert (erasure["addresses"], await ledger.do("/v1/erasures", request, key="erase-1")) == (2, erasure)
    assert (await cli("erase", "--email", "Guest@Example.com", "--reason", "Asked", "--json")).json()["addresses"] == 1
    await ledger.do("/v1/erasures", {"email": "never.seen@example.com", "reason": "Asked"})

    assert addresses_in(database_url) == {"bystander@example.com"}
    assert await reports(ledger) == before
    assert (await ledger.read("/v1/customers/c-42"))["email"] is None
    assert (await verify_database(ledger.services.store)).ok

    await import_export(ledger, EXPORT + NEWER_ROWS)
    await ledger.charge("order-2", email="customer@example.com")
    dashboard.charge(receipt_email="guest@example.com")
    await reconciled(ledger, adopt=True)
    assert addresses_in(database_url) == {"bystander@example.com"}


async def test_an_erasure_that_is_refused_erases_nothing(ledger, database_url):
    await ledger.do("/v1/charges", order(email="customer@example.com"), key="used")
    for status, body, key in (
        (422, {"customer": "c-42"}, "used"),
        (404, {"customer": "c-43"}, None),
        (400, {"customer": "c-42", "email": "customer@example.com"}, None),
        (400, {"customer": "customer@example.com"}, None),
        (400, {}, None),
    ):
        assert (await ledger.command("/v1/erasures", body | {"reason": "Asked"}, key)).status_code == status
    assert addresses_in(database_url) == {"customer@example.com"}
