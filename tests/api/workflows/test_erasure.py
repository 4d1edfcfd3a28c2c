from pathlib import Path

import pytest

from api.workflows import erasures
from ledger.domain.events.operations import ProcessingResumed
from ledger.payments import importing, recording
from ledger.payments.importing import import_charges
from ledger.providers.stripe.export.reader import Export
from ledger.store.records import Append, Write
from projections.audit.verify import verify_database
from tests.support.client import order
from tests.support.mailbox import mailbox  # noqa: F401
from tests.support.postgres import everything_in
from tests.support.running import reconciled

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

    request = {"customer": "c-42", "all": True, "reason": "Asked by customer@example.com"}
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
        (404, {"customer": "customer@example.com"}, None),
        (400, {}, None),
    ):
        assert (await ledger.command("/v1/erasures", body | {"reason": "Asked"}, key)).status_code == status
    assert addresses_in(database_url) == {"customer@example.com"}


async def test_several_addresses_go_only_when_that_is_confirmed(ledger, database_url, cli):
    for address in ERASED[:3]:
        await ledger.do("/v1/charges", order(address.partition("@")[0], customer="guest", email=address))

    refused = await ledger.command("/v1/erasures", {"customer": "guest", "reason": "Asked"})
    unasked = await cli("erase", "--customer", "guest", "--reason", "Asked")
    assert (refused.status_code, refused.json()["code"], refused.json()["addresses"]) == (409, "several_addresses", 3)
    assert (unasked.code != 0, "3 addresses" in unasked.err, "--yes" in unasked.err) == (True, True, True)
    assert addresses_in(database_url) == set(ERASED[:3])

    confirmed = await cli("erase", "--customer", "guest", "--reason", "Asked", "--yes")
    assert ("Erased 3 addresses" in confirmed.out, "Backups" in confirmed.out) == (True, True)
    assert addresses_in(database_url) == set()


async def test_an_erasure_names_the_events_that_still_hold_the_address(ledger):
    store, head = ledger.services.store, await ledger.services.store.head()
    for version, reason in enumerate(("A_B@example.com rang", "axb@example.com rang", "/?to=a_b%40example.com")):
        as_format_1 = Write("operations:controls", version, [ProcessingResumed(scopes=("charges",), reason=reason)])
        await store.append(Append([as_format_1], "operator-1", ledger.services.log.now()))

    first, *_ = (await ledger.do("/v1/erasures", {"email": "a_b@example.com", "reason": "Asked"}))["not_reached"]
    assert first.endswith(f"positions {head + 1}, {head + 3}.")
    assert "events" not in str(await ledger.do("/v1/erasures", {"email": "c@example.com", "reason": "Asked"}))


@pytest.mark.parametrize("moment", ["between its writes", "during a write", "as the erasure is decided"])
async def test_an_erasure_holds_against_an_import_that_is_running(moment, ledger, database_url, monkeypatch):
    await ledger.charge(email="customer@example.com", provider_customer="cus_42")
    monkeypatch.setattr(importing, "_ORDERS_AT_ONCE", 1)
    import_order, customer_writes = importing.import_order, erasures.customer_writes

    async def erase():
        for whom in ({"customer": "c-42"}, {"email": "guest@example.com"}):
            await ledger.do("/v1/erasures", whom | {"reason": "Asked"})

    async def interrupted(log, actor, rows, dry_run):
        if rows[0].id == ("ch_2" if moment == "between its writes" else "ch_3"):
            await erase()
        return await import_order(log, actor, rows, dry_run)

    async def overtaken(log, customers):
        await import_export(ledger, EXPORT)
        return await customer_writes(log, customers)

    if moment == "as the erasure is decided":
        monkeypatch.setattr(erasures, "customer_writes", overtaken)
        await erase()
    else:
        monkeypatch.setattr(importing, "import_order", interrupted)
        await import_export(ledger, EXPORT)

    assert addresses_in(database_url) == {"bystander@example.com"}
    assert (await verify_database(ledger.services.store)).ok


@pytest.mark.parametrize("moment", ["before", "during"])
async def test_an_erasure_holds_against_adopting_an_earlier_payment(
    moment, ledger, dashboard, database_url, monkeypatch
):
    await ledger.charge(email="customer@example.com", provider_customer="cus_42")
    dashboard.charge(customer="cus_42", receipt_email="old.address@example.com")
    erase, try_to_record = {"customer": "c-42", "reason": "Asked"}, recording.try_to_record

    async def overtaken(*arguments, **options):
        await ledger.do("/v1/erasures", erase, key="once")
        return await try_to_record(*arguments, **options)

    if moment == "before":
        await ledger.do("/v1/erasures", erase)
    else:
        monkeypatch.setattr(recording, "try_to_record", overtaken)
    await reconciled(ledger, adopt=True)

    assert len((await ledger.read("/v1/charges"))["data"]) == 2
    assert addresses_in(database_url) == set()
