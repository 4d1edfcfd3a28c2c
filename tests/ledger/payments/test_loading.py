"""A long payment is kept in memory, and must still be exactly what the log says."""

import time

import pytest

from ledger.domain.events import charges
from ledger.payments import loading
from ledger.payments.loading import LONG_EVENTS, PaymentLoader
from ledger.payments.streams import PAYMENTS
from ledger.store.records import Append, Recorded, Write
from tests.ledger.domain.given import CHARGE, NOW, requested
from tests.ledger.store.memory import MemoryStore

REFRESH = charges.RefreshRequested(charge_id=CHARGE)


async def grow(store, stream, events):
    await store.append(Append([Write(stream, len(await store.read_stream(stream)), events)], "shop", NOW))


async def store_of(*streams, amount=100, length=LONG_EVENTS):
    store = MemoryStore(time.time)
    for stream in streams:
        await grow(store, stream, [requested(amount=amount), *[REFRESH] * (length - 1)])
    return store


@pytest.fixture
def decoded(monkeypatch):
    seen, decode = [], Recorded.decode
    monkeypatch.setattr(Recorded, "decode", lambda event: seen.append(event.stream) or decode(event))
    return seen


async def test_reading_a_long_payment_again_folds_only_its_new_events(decoded):
    store = await store_of("a")
    loader = PaymentLoader(store)
    await loader.load("a")
    await grow(store, "a", [REFRESH] * 2)

    again = await loader.load("a"), (await loader.load_many(["a"]))["a"]

    assert len(decoded) == LONG_EVENTS + 2
    assert again == (await PAYMENTS.load(store, "a"),) * 2


@pytest.mark.parametrize("length", [1, LONG_EVENTS, LONG_EVENTS + 1])
async def test_a_log_that_has_gone_back_in_time_is_read_as_it_now_is(length):
    store = await store_of("a")
    loader = PaymentLoader(store)
    await loader.load("a")

    store.streams = (await store_of("a", amount=200, length=length)).streams

    payment = await loader.load("a")
    assert (payment.version, payment.charge(CHARGE).terms.amount) == (length, 200)


async def test_the_payment_that_was_used_longest_ago_makes_room(decoded, monkeypatch):
    monkeypatch.setattr(loading, "MOST_KEPT_EVENTS", 2 * LONG_EVENTS)
    loader = PaymentLoader(await store_of("a", "b", "c"))

    for stream in "abacab":
        await loader.load(stream)

    assert decoded[::LONG_EVENTS] == ["a", "b", "c", "b"]
