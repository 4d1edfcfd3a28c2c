import asyncio
import time

import pytest

from ledger.domain.events.operations import ApiKeyRevoked
from ledger.service.aggregate import Aggregate
from tests.ledger.store.memory import MemoryStore

NAMES = Aggregate(lambda _: (), lambda names, event, _: (*names, event.key_id))


class SlowStore(MemoryStore):
    """Lets other writers in between a read and its append."""

    async def read_stream(self, stream):
        history = list(await super().read_stream(stream))
        await asyncio.sleep(0)
        return history


@pytest.fixture
def store():
    return SlowStore(time.time)


def add(store, stream, name_for):
    return NAMES.change(store, stream, "operator-1", lambda names: [ApiKeyRevoked(key_id=n) for n in name_for(names)])


async def test_the_loser_of_a_race_decides_again_on_the_newer_state(store):
    await asyncio.gather(*(add(store, "names", lambda names: [str(len(names))]) for _ in range(3)))

    assert await NAMES.load(store, "names") == ("0", "1", "2")


async def test_all_who_race_to_be_first_are_given_the_winners_state(store):
    states = await asyncio.gather(*(add(store, "names", lambda names, n=n: [] if names else [n]) for n in "abc"))

    assert states == [("a",)] * 3


async def test_more_streams_than_one_read_takes_each_get_their_own_state(store, monkeypatch):
    monkeypatch.setattr("ledger.service.aggregate.MAX_BATCH", 2)
    for stream in "ac":
        await add(store, stream, lambda _, stream=stream: [stream])

    assert await NAMES.load_many(store, "abac") == {"a": ("a",), "b": (), "c": ("c",)}
