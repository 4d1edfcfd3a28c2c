"""What only the real store can show: its guards, its batches, and writers in several processes."""

import asyncio
from random import Random

import psycopg
import pytest
from sqlalchemy.exc import DBAPIError

from ledger.store.records import Append, Release
from tests.ledger.store.writing import NOW, append, assert_sound, write
from tests.support.postgres import sql


async def test_the_database_refuses_to_change_the_log_or_a_stored_answer(connect, database_url):
    store = connect()
    await store.append(append(write("a", count=2), key="k"))
    before = await store.read_log(0, 10), await store.stored_answer("k")

    for table, change in [("events", "actor = 'agent-2'"), ("idempotency_keys", "body = ''")]:
        for statement in (f"UPDATE {table} SET {change}", f"DELETE FROM {table}", f"TRUNCATE {table}"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege, match="append-only"):
                sql(database_url, statement)

    assert (await store.read_log(0, 10), await store.stored_answer("k")) == before


async def test_concurrent_writers_leave_no_gap_and_a_follower_misses_nothing(connect):
    stores, reader, streams = [connect() for _ in range(4)], connect(), [f"s{n}" for n in range(12)]
    followed = []

    async def writer(number):
        rng, store, written = Random(number), stores[number % len(stores)], 0
        for _ in range(12):
            chosen = rng.sample(streams, rng.choice((1, 1, 2)))
            histories = await store.read_streams(chosen)
            writes = [write(s, len(h), rng.randint(1, 3), "lookups") for s, h in zip(chosen, histories, strict=True)]
            if await store.append(append(*writes)) == "appended":
                written += sum(len(part.events) for part in writes)
            await store.release(Release(chosen[0], len(histories[0]), None))
        return written

    writing = asyncio.gather(*map(writer, range(24)))
    while not writing.done() or len(followed) < await reader.head():
        followed += await reader.read_log(followed[-1].position if followed else 0, 50)

    assert len(followed) == sum(await writing) > len(streams)
    assert_sound(followed)


async def test_one_key_sent_to_several_processes_at_once_has_one_winner(connect):
    stores = [connect() for _ in range(4)]

    verdicts = await asyncio.gather(
        *(
            store.append(append(write(f"s{key}-{n}"), key=f"k{key}"))
            for key in range(30)
            for n, store in enumerate(stores)
        )
    )

    assert verdicts.count("appended") == 30
    assert sorted(event.idempotency_key for event in await stores[0].read_log(0, 200)) == sorted(
        f"k{n}" for n in range(30)
    )


async def test_one_bad_item_does_not_fail_its_batch(connect):
    store = connect()
    await store.append(append(write("taken", ids=["ch_1"]), key="used"))
    items = [append(write(f"s{n}")) for n in range(20)]
    items[3] = append(write("s3"), key="used")
    items[7] = append(write("s7", 4))
    items[8] = append(write("s8", ids=["ch_1"]))
    items[12] = Append([write("s12")], "text cannot hold \0", NOW)

    verdicts = dict(enumerate(await asyncio.gather(*map(store.append, items), return_exceptions=True)))

    assert isinstance(verdicts.pop(12), DBAPIError)
    assert [verdicts.pop(n) for n in (3, 7, 8)] == ["key_used", "stale", "id_taken"]
    assert set(verdicts.values()) == {"appended"}
    log = await store.read_log(0, 100)
    assert [recorded.stream for recorded in log] == ["taken", *(f"s{n}" for n in verdicts)]
    assert_sound(log)


async def test_appends_that_arrive_together_share_one_commit(connect, database_url):
    store = connect()

    await asyncio.gather(*(store.append(append(write(f"s{n}"))) for n in range(100)))

    assert sql(database_url, "SELECT count(*), count(DISTINCT xmin::text) FROM events") == [(100, 1)]


async def test_a_checkout_does_not_queue_behind_a_billing_run(connect):
    store = connect()
    billing_run = [store.append(append(write(f"s{n}", lane="bulk"))) for n in range(10_000)]

    await store.append(append(write("checkout", lane="charges")))

    assert not billing_run[-1].done()
    assert set(await asyncio.gather(*billing_run)) == {"appended"}


async def test_several_dispatchers_never_lease_the_same_row(connect):
    stores = [connect() for _ in range(4)]
    await asyncio.gather(*(stores[0].append(append(write(f"s{n}", lane="charges"))) for n in range(200)))

    rounds = await asyncio.gather(*(store.lease(["charges"], 20, 3600) for store in stores * 3))
    rounds.append(await stores[0].lease(["charges"], 200, 3600))

    assert sorted(lease.subject for leases in rounds for lease in leases) == sorted(f"s{n}" for n in range(200))
