"""What any store must do. The simulation's result means something only because its store passes these too."""

import asyncio
from datetime import timedelta

from ledger.domain.events.charges import ChargeSucceeded
from ledger.store.records import Append, Lease, Release, Write
from tests.ledger.store.writing import NOW, append, assert_sound, event, write

LANES = ["charges", "refunds", "lookups"]
LONG = 3600


async def whole_log(store, *streams):
    return sorted(recorded for history in await store.read_streams(streams) for recorded in history)


async def due(store):
    """A lease of no length leaves the rows as they were."""
    return sorted(await store.lease(LANES, 100, 0))


async def test_the_end_of_a_stream_is_read_from_the_version_that_each_caller_names(store):
    await store.append(append(write("a", 0, 5), write("b", 0, 2)))
    wanted = [("a", 4), ("a", 2), ("b", 2), ("a", 6), ("none", 1)]

    ends = await asyncio.gather(*(store.read_stream_from(*one) for one in wanted))

    assert [[event.version for event in end] for end in ends] == [[4, 5], [2, 3, 4, 5], [2], [], []]
    assert list(ends[1]) == list((await store.read_stream("a"))[1:])


async def test_events_come_back_as_they_were_written_on_one_chain(store):
    awkward = event('"quoted" \\ \N{SNOWMAN} \U0001f4b3 \n\u2028 {"a": 1}')
    earlier = NOW - timedelta(days=400)
    witnessed = ChargeSucceeded(charge_id="chg_1", amount=999_999_999_999, currency="USD", provider_time=earlier)
    stream = "payment:Ünï 'code' %s :name"

    assert await store.append(append(Write(stream, 0, [awkward, witnessed]), key="k")) == "appended"
    assert await store.append(append(write("b"))) == "appended"
    assert await store.append(append(write(stream, 2))) == "appended"

    history = await store.read_stream(stream)
    assert [recorded.decode() for recorded in history] == [awkward, witnessed, event()]
    assert [(r.position, r.version, r.type, r.occurred_at, r.actor, r.idempotency_key) for r in history] == [
        (1, 1, "CancelRequested", NOW, "agent-1", "k"),
        (2, 2, "ChargeSucceeded", earlier, "agent-1", "k"),
        (4, 3, "CancelRequested", NOW, "agent-1", None),
    ]
    assert [len(history) for history in await store.read_streams(["b", "unknown", stream, "b"])] == [1, 0, 3, 1]
    assert_sound(await whole_log(store, stream, "b"))


async def test_the_last_event_is_that_of_its_own_stream(store):
    await store.append(append(write("a", count=2)))
    await store.append(append(write("b")))

    assert await store.last_event("a") == (await store.read_stream("a"))[1]
    assert await store.last_event("c") is None


async def test_only_the_expected_version_appends(store):
    await store.append(append(write("a", count=2)))

    assert [await store.append(append(write("a", version))) for version in (0, 1, 3)] == ["stale"] * 3
    assert await store.append(append(write("new", 1))) == "stale"
    racing = await asyncio.gather(*(store.append(append(write("a", 2))) for _ in range(10)))

    assert sorted(racing) == ["appended"] + ["stale"] * 9
    assert len(await store.read_stream("a")) == 3


async def test_a_key_keeps_its_first_answer_and_only_an_append_uses_it_up(store):
    assert await store.append(append(write("a", 5), key="k", body="turned away")) == "stale"
    assert await store.stored_answer("k") is None

    first = append(write("a"), key="k", body='{"b": 1,  "a": "\N{SNOWMAN}"}')
    assert await store.append(first) == "appended"

    assert await store.append(append(write("b"), key="k")) == "key_used"
    assert await store.append(append(write("a"), key="k")) == "key_used", "a stale version may be our twin's doing"
    assert await store.stored_answer("k") == first.answer
    assert await store.stored_answer("K") is None
    assert not await store.read_stream("b")
    racing = await asyncio.gather(*(store.append(append(write(f"s{n}"), key="twin")) for n in range(10)))
    assert sorted(racing) == ["appended"] + ["key_used"] * 9


async def test_a_write_with_no_events_insists_on_the_version_and_leaves_the_work_row(store):
    await store.append(append(write("a", lane="charges")))

    assert await store.append(append(Write("a", 0), key="k")) == "stale"
    assert await store.append(append(Write("a", 1), key="k")) == "appended"

    assert await store.stored_answer("k")
    assert len(await store.read_stream("a")) == 1
    assert await due(store) == [Lease("a", 0)]


async def test_an_append_to_several_streams_is_all_or_nothing(store):
    await store.append(append(write("kept", ids=["ch_1"])))
    new = write("a", lane="refunds", ids=["rfd_1"])

    assert await store.append(append(new, write("kept", 0), key="k")) == "stale"
    assert await store.append(append(new, Write("kept", 0), key="k")) == "stale"
    assert await store.append(append(new, write("b", ids=["ch_1"]), key="k")) == "id_taken"
    assert [recorded.stream for recorded in await whole_log(store, "a", "b", "kept")] == ["kept"]
    assert (await store.owner("rfd_1"), await store.stored_answer("k"), await due(store)) == (None, None, [])

    assert await store.append(append(new, write("kept", 1), key="k")) == "appended"
    assert [recorded.stream for recorded in await whole_log(store, "a", "kept")] == ["kept", "a", "kept"]
    assert (await store.owner("rfd_1"), await due(store)) == ("a", [Lease("a", 0)])


async def test_an_id_names_one_stream_and_moves_only_in_a_merge_that_names_its_owner(store):
    racing = await asyncio.gather(*(store.append(append(write(stream, ids=["ch_1"]))) for stream in ("a", "b")))
    assert racing == ["appended", "id_taken"]
    assert await store.append(append(write("a", 1, ids=["ch_1"]))) == "appended"
    assert await store.append(append(write("b", 7, ids=["ch_1"]))) == "stale"
    assert await store.append(append(write("b", ids=["ch_1"]), write("a", 2))) == "id_taken"
    assert await store.append(append(write("b", ids=["ch_1"], takes_ids_from="c"), write("a", 2))) == "id_taken"
    assert await store.owner("ch_1") == "a"

    assert await store.append(append(write("b", ids=["ch_1"], takes_ids_from="a"), write("a", 2))) == "appended"

    assert await store.owner("ch_1") == "b"


async def test_an_address_keeps_one_token(store):
    first, again, other = await asyncio.gather(*map(store.payer_token, (b"one", b"one", b"two")))

    assert first == again == await store.payer_token(b"one")
    assert first != other
    assert await store.append(Append([write("a")], "agent-1", NOW, emails={first: "a@example.com"})) == "appended"


async def test_a_lease_keeps_a_row_from_others_even_across_an_append(store):
    await store.append(append(write("a", lane="charges")))

    assert await store.lease(LANES, 10, 0) == [Lease("a", 0)]
    assert await store.lease(LANES, 10, LONG) == [Lease("a", 0)], "the first lease has run out"
    await store.append(append(write("a", 1, lane="lookups")))
    assert await due(store) == []

    await store.release(Release("a", 2, "lookups", 0, 3))
    assert await due(store) == [Lease("a", 3)]


async def test_leases_take_the_lanes_in_turn_and_no_more_than_asked(store):
    for stream, lane in [("c1", "charges"), ("c2", "charges"), ("c3", "charges"), ("r1", "refunds"), ("l1", "lookups")]:
        await store.append(append(write(stream, lane=lane)))

    async def leased(lanes, most, newest_first=False):
        return sorted(lease.subject for lease in await store.lease(lanes, most, LONG, newest_first))

    assert await leased(["refunds", "charges"], 2) == ["c1", "r1"]
    assert await leased(["charges"], 1, newest_first=True) == ["c3"]
    assert await leased(["charges", "refunds"], 10) == ["c2"]


async def test_a_work_row_is_removed_or_postponed_only_at_its_version(store):
    for stream in ("removed", "postponed"):
        await store.append(append(write(stream, lane="charges")))
    await store.lease(LANES, 10, LONG)
    for stream in ("removed", "postponed"):
        await store.append(append(write(stream, 1, lane="refunds")))

    await store.release(Release("removed", 1, None))
    await store.release(Release("postponed", 1, "lookups", LONG, 9))
    assert sorted(await store.lease(["refunds"], 10, 0)) == [Lease("postponed", 0), Lease("removed", 0)]

    await store.release(Release("removed", 2, None))
    await store.release(Release("postponed", 2, "lookups", LONG, 9))
    await store.release(Release("removed", 2, "lookups"))
    assert await due(store) == []


async def test_an_append_makes_postponed_work_due_and_the_last_one_removes_it(store):
    await store.append(append(write("a", lane="lookups")))
    await store.release(Release("a", 1, "lookups", LONG, 9))

    await store.append(append(write("a", 1, lane="refunds")))
    assert await due(store) == [Lease("a", 0)]

    await store.append(append(write("a", 2)))
    assert await due(store) == []
