"""The limits are turned down here, so that a few clients reach them."""

import asyncio
from contextlib import AsyncExitStack, suppress
from zoneinfo import ZoneInfo

import psycopg
import pytest

from api.http import bodies, capacity, server
from api.http.routes import batches, events
from api.presenting.journal.export import JournalRequest, open_journal
from ledger.domain.refusals import Refusal
from ledger.store import database
from projections.books.periods import Period
from tests.support.client import ADMIN_KEY, order
from tests.support.in_process import running_ledger
from tests.support.refused import refused
from tests.support.waiting import PATIENCE_SECONDS, eventually

SIGNED = f"Host: ledger\r\nAuthorization: Bearer {ADMIN_KEY}\r\nIdempotency-Key: raw\r\n"
HALF_A_BODY = f"POST /v1/charges HTTP/1.1\r\n{SIGNED}Connection: close\r\nContent-Length: 100\r\n\r\n{{"


@pytest.fixture
async def dial():
    """`await dial(client, text)` sends the text and no more, and returns a task for all that comes back."""
    writers = []

    async def until_closed(reader):
        with suppress(ConnectionError):
            return await asyncio.wait_for(reader.read(), PATIENCE_SECONDS)
        return b""

    async def send(client, text):
        reader, writer = await asyncio.open_connection(client.base_url.host, client.base_url.port)
        writers.append(writer)
        writer.write(text.encode())
        return asyncio.create_task(until_closed(reader))

    yield send
    for writer in writers:
        writer.close()


def is_overloaded(response):
    return refused(response) == (503, "overloaded") and response.headers["Retry-After"] == "1"


async def test_a_command_past_the_limit_is_refused_at_once_and_leaves_its_key_free(ledger, database_url, monkeypatch):
    monkeypatch.setattr(capacity.COMMANDS, "most", 3)
    with psycopg.connect(database_url) as slow_disk:
        slow_disk.execute("SELECT lock_log()")
        taken = [asyncio.create_task(ledger.command("/v1/charges", order(f"order-{n}"))) for n in range(3)]
        await eventually(lambda: capacity.COMMANDS.used == 3)
        assert is_overloaded(await ledger.command("/v1/charges", order("turned-away"), key="press-1"))
        assert (await ledger.get("/v1/events")).status_code == 200

    assert [response.status_code for response in await asyncio.gather(*taken)] == [202] * 3
    assert (await ledger.command("/v1/charges", order("another"), key="press-1")).status_code == 202


async def test_batches_crowd_out_no_checkout(ledger, provider, database_url, monkeypatch):
    def batch(number):
        charges = [order(f"batch-{number}") | {"idempotency_key": f"batch-{number}"}]
        return ledger.post("/v1/charges/batch", json={"charges": charges})

    monkeypatch.setattr(capacity.COMMANDS, "most", 4 * batches.PLACES)
    with psycopg.connect(database_url) as slow_disk:
        slow_disk.execute("SELECT lock_log()")
        taken = [asyncio.create_task(batch(n)) for n in range(2)]
        await eventually(lambda: capacity.COMMANDS.used == 2 * batches.PLACES)
        assert is_overloaded(await batch(2))
        taken.append(asyncio.create_task(ledger.command("/v1/charges", order())))
        await eventually(lambda: capacity.COMMANDS.used == 2 * batches.PLACES + 1)

    assert [response.status_code for response in await asyncio.gather(*taken)] == [200, 200, 202]
    await eventually(lambda: provider.times_charged() == {"batch-0": 1, "batch-1": 1, "order-1": 1})


async def test_long_polls_have_room_of_their_own_and_followers_of_the_log_share_their_reads(
    ledger, provider, dial, monkeypatch
):
    def long_poll(path):
        return dial(ledger, f"GET {path} HTTP/1.1\r\n{SIGNED}Connection: close\r\n\r\n")

    monkeypatch.setattr(capacity.LONG_POLLS, "most", 200)
    monkeypatch.setattr(events, "PLACES", 4)
    create = provider.upset("POST /v1/payment_intents", hold="request")
    charge = await ledger.do("/v1/charges", order())
    store, reads = ledger.services.store, []
    read_log = store.read_log
    monkeypatch.setattr(store, "read_log", lambda *span: reads.append(span) or read_log(*span))

    news = f"/v1/events?after={await store.head()}&wait=30"
    followers = [await long_poll(news) for _ in range(25)]
    await eventually(lambda: capacity.LONG_POLLS.used == 100)
    assert is_overloaded(await ledger.get(news))
    waiters = [await long_poll(f"/v1/charges/{charge['id']}?wait=30") for _ in range(100)]
    await eventually(lambda: capacity.LONG_POLLS.used == 200)
    assert is_overloaded(await ledger.get(f"/v1/charges/{charge['id']}?wait=1"))
    assert (await ledger.get("/v1/charges")).status_code == 200

    reads.clear()
    await ledger.do("/v1/charges", order("order-2"))
    assert all(b"order-2" in answer for answer in await asyncio.gather(*followers))
    assert len(reads) < len(followers)
    create.release.set()
    assert all(b'"succeeded"' in answer for answer in await asyncio.gather(*waiters))


async def test_long_reports_leave_connections_for_charges(ledger, monkeypatch):
    monkeypatch.setattr(database, "_QUEUE_SECONDS", 0.05)
    async with AsyncExitStack() as reports:
        for _ in range(database._MAX_TRANSACTIONS):
            await reports.enter_async_context(ledger.services.database.transaction())

        assert is_overloaded(await ledger.get("/v1/balances"))
        assert (await ledger.charge())["status"] == "succeeded"

    assert (await ledger.get("/v1/balances")).status_code == 200


async def test_a_journals_pages_and_an_erasures_search_of_the_log_count_as_reports(ledger, monkeypatch):
    monkeypatch.setattr(database, "_QUEUE_SECONDS", 0.05)
    await ledger.charge(email="thandi@example.com")
    journal = await open_journal(ledger.services.reader, JournalRequest(Period(None, None, ZoneInfo("UTC"))))
    async with AsyncExitStack() as reports:
        for _ in range(database._MAX_TRANSACTIONS):
            await reports.enter_async_context(ledger.services.database.transaction())

        assert is_overloaded(await ledger.command("/v1/erasures", {"email": "thandi@example.com", "reason": "Asked"}))
        with pytest.raises(Refusal, match="Too many reports"):
            [part async for part in journal.text]


async def test_a_slow_sender_takes_nobodys_place(ledger, dial, monkeypatch):
    monkeypatch.setattr(capacity.COMMANDS, "most", 1)
    slow = [await dial(ledger, text) for _ in range(20) for text in ("", "GET /healthz HT", HALF_A_BODY)]

    assert (await ledger.command("/v1/charges", order())).status_code == 202
    assert not any(client.done() for client in slow)


async def test_a_connection_past_the_limit_is_answered_503(settings, dial, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 5)
    async with running_ledger(settings, roles=()) as ledger:
        for _ in range(5):
            await dial(ledger, "")

        assert (await ledger.command("/v1/charges", order())).status_code == 503


async def test_large_bodies_are_capped_all_together(door, monkeypatch):
    monkeypatch.setattr(bodies.LARGE_BODY_BYTES, "most", 0)

    assert is_overloaded(await door.post("/v1/charges/batch", content=b" " * 100_000))
    assert bodies.LARGE_BODY_BYTES.used == 0


async def test_a_body_that_is_too_slow_is_told_so(ledger, dial, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.05)

    answer = await (await dial(ledger, HALF_A_BODY))

    assert answer.startswith(b"HTTP/1.1 408") and b"request_timeout" in answer
