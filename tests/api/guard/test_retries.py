import asyncio

import pytest

from api.guard import retries
from ledger.providers.stripe.transport import RawRequest
from tests.api.guard.old_code import INTENTS, made, old_code, refusal
from tests.support.waiting import eventually

pytestmark = pytest.mark.settings(guard="enforce")


@pytest.fixture
async def shop(waiting, ledger):
    async with old_code(ledger) as client:
        yield client


@pytest.fixture
def waiting(monkeypatch):
    """The retries that wait. Only one runs at a time, for as long as it likes."""
    monkeypatch.setattr(retries, "_MOST_AT_ONCE", 1)
    monkeypatch.setattr(retries, "_LONGEST_TURN_SECONDS", 600)
    wait, found = retries._wait, []

    async def counted(turn, hung_up):
        found.append(turn)
        try:
            await wait(turn, hung_up)
        finally:
            found.remove(turn)

    monkeypatch.setattr(retries, "_wait", counted)
    return found


async def stuck_retry(shop, provider):
    intent = made(await shop.intent(order="stuck"))
    held = provider.upset(f"GET {INTENTS}/{intent['id']}", times=99, hold="request")
    retry = asyncio.ensure_future(shop.intent(order="stuck"))
    await eventually(lambda: held.met)
    return held, retry


async def test_the_newest_retry_goes_first_and_one_whose_caller_left_never_goes(shop, provider, waiting):
    for name in "abc":
        made(await shop.intent(order=name))
    held, stuck = await stuck_retry(shop, provider)
    calls, answered = {}, []
    for name in "abc":
        calls[name] = asyncio.ensure_future(shop.intent(order=name))
        await eventually(lambda: len(waiting) == len(calls))

    calls.pop("c").cancel()
    await eventually(lambda: len(waiting) == 2)
    assert made(await shop.pay(order="first call"))["status"] == "succeeded"
    held.release.set()

    for call in asyncio.as_completed(calls.values()):
        answered.append(made(await call)["metadata"]["order_id"])
    assert answered == ["b", "a"]
    made(await stuck)


async def test_a_slow_retry_gives_up_its_turn(shop, provider, waiting, monkeypatch):
    monkeypatch.setattr(retries, "_LONGEST_TURN_SECONDS", 0.05)
    first = made(await shop.intent())
    held, stuck = await stuck_retry(shop, provider)

    assert made(await shop.intent())["id"] == first["id"]
    assert not stuck.done()
    held.release.set()
    made(await stuck)


async def test_a_retry_that_gets_no_turn_is_told_to_come_again(shop, provider, waiting, monkeypatch):
    monkeypatch.setattr(retries, "_LONGEST_WAIT_SECONDS", 0.05)
    made(await shop.intent())
    held, stuck = await stuck_retry(shop, provider)

    assert refusal(await shop.intent()) == (503, "overloaded")
    held.release.set()
    made(await stuck)


async def test_fewer_go_at_once_while_callers_hang_up_and_more_once_they_are_answered(monkeypatch):
    monkeypatch.setattr(retries, "_LONGEST_TURN_SECONDS", 600)
    gate, running, answer = retries.Retries(), set(), asyncio.Event()

    async def call(has_left):
        async with gate.turn(RawRequest("POST", INTENTS, b"", b"amount=1", {}), has_left.wait):
            running.add(asyncio.current_task())
            await answer.wait()

    async def at_once(hang_up):
        running.clear()
        answer.clear()
        has_left = asyncio.Event()
        calls = asyncio.gather(*(call(has_left) for _ in range(40)), return_exceptions=True)
        await asyncio.sleep(0.05)
        count = len(running)
        if hang_up:
            has_left.set()
            await asyncio.sleep(0.05)
        answer.set()
        await calls
        return count

    assert await at_once(hang_up=True) == 1 + 16  # the first is no retry
    assert await at_once(hang_up=False) == 1
    assert await at_once(hang_up=False) == 16
