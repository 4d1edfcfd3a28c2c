import asyncio

import pytest

from api.guard import retries
from tests.api.guard.old_code import INTENTS, made, old_code, refusal
from tests.support.waiting import eventually

pytestmark = pytest.mark.settings(guard="enforce")


@pytest.fixture
async def shop(ledger):
    async with old_code(ledger) as client:
        yield client


@pytest.fixture
def waiting(monkeypatch):
    """The retries that wait. Only one runs at a time, for as long as it likes."""
    monkeypatch.setattr(retries, "_AT_ONCE", 1)
    monkeypatch.setattr(retries, "_LONGEST_TURN_SECONDS", 600)
    wait, found = retries._wait, []

    async def counted(turn, until_hung_up):
        found.append(turn)
        try:
            await wait(turn, until_hung_up)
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
