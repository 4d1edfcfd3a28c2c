"""A restart or a restore, while something else is going on."""

import asyncio
import math

import pytest

from api.settings import Settings
from api.workflows import backups
from ledger.domain.refusals import Refusal
from ledger.embedded.server import EmbeddedPostgres
from ledger.service.runner import Caller
from tests.ledger.restores.steps import caught_up, posts
from tests.support.client import order
from tests.support.damage import PRICE, applied, bring_in, charged
from tests.support.in_process import running_ledger
from tests.support.mailbox import mailbox  # noqa: F401
from tests.support.servers import cut_power
from tests.support.waiting import eventually
from tests.upgrade import released

RESUME = "/v1/processing/resume"


async def test_a_power_cut_in_a_batch_a_cleanup_and_a_pause_needs_no_person(mailbox, settings, provider, folder):  # noqa: F811
    async def restart():
        cut_power(server)
        await asyncio.to_thread(server.ensure_running)
        await eventually(is_back)

    async def is_back():
        answer = await ledger.get("/v1/processing")
        return answer.is_success and not answer.json()["hold"]

    with EmbeddedPostgres(folder) as server:
        async with running_ledger(settings | {"database_url": server.url, "provider_timeout": 2}) as ledger:
            await bring_in(ledger.services, *(charged(provider, name) for name in "abc"))
            plan = await ledger.do("/v1/cleanups")
            faults = [provider.upset(f"POST {path}", hold="answer") for path in ("/v1/refunds", ".*/confirm", ".*s")]
            await ledger.do(f"/v1/cleanups/{plan['id']}/apply")
            batch = [order(f"n{n}", customer=f"c-{n}", idempotency_key=f"k{n}") for n in range(10)]
            await ledger.do("/v1/charges/batch", {"charges": batch})
            await eventually(lambda: all(fault.met for fault in faults))
            await restart()
            provider.calm()

            def has_finished():
                return len(mailbox.messages) >= 3 and len(provider.kept()) == 13

            await eventually(has_finished)
            await ledger.do("/v1/processing/pause", {"reason": "Looking into it"})
            await restart()
            processing = await ledger.read("/v1/processing")
    assert ([pause["reason"] for pause in processing["pauses"]], processing["restore"]) == (["Looking into it"], None)
    assert set(provider.kept().values()) == {PRICE}


async def test_a_restore_in_a_cleanup_while_the_provider_is_away(settings, provider, copy_database, monkeypatch):
    monkeypatch.setattr("ledger.providers.stripe.lists.RETRY_SECONDS", ())
    async with running_ledger(settings) as ledger:
        await bring_in(ledger.services, charged(provider, "a", 3))
        plan = await ledger.do("/v1/cleanups")
    restored = copy_database()
    async with running_ledger(settings) as ledger:
        await applied(ledger, plan)
        await ledger.charge("forgotten")
    provider.forget_keys()
    provider.calls.clear()

    provider.upset(".*", times=math.inf, status=503)
    async with running_ledger(restored) as ledger:
        await ledger.do(f"/v1/cleanups/{plan['id']}/apply")
        again = await ledger.do("/v1/charges", order("forgotten"))
        await ledger.until("/v1/status", lambda status: status["hold"]["trouble"])
        provider.calm()
        assert (await caught_up(ledger))["restore"]["forgotten"] == 3
        await ledger.do(RESUME)
        await ledger.until(f"/v1/cleanups/{plan['id']}", lambda cleanup: cleanup["status"] == "done")
        assert (await ledger.settled(again["id"]))["status"] == "succeeded"
    assert (posts(provider), provider.kept()) == ([], {"a": PRICE, "forgotten": PRICE})


async def test_an_old_dump_of_the_first_release_is_restored_after_the_upgrade(settings, postgres, provider):
    released.load_provider(provider)
    with postgres.database(migrated=False) as first, postgres.database(migrated=False) as second:
        for url in (first, second):
            released.load_dump(url)
        async with running_ledger(settings | {"database_url": first}) as ledger:
            await ledger.charge("forgotten")
            for name in ("requested", "create-in-doubt", "confirm-in-doubt"):
                await ledger.settled(released.IDS[name])
        provider.forget_keys()
        async with running_ledger(settings | {"database_url": second}) as ledger:
            await ledger.do("/v1/charges", order("forgotten"))
            assert (await caught_up(ledger))["restore"]["forgotten"]
            await ledger.do(RESUME)
            for name in ("forgotten", "requested", "create-in-doubt", "confirm-in-doubt"):
                await ledger.until(f"/v1/references/{name}", lambda found: found["state"] == "paid")
    assert {name for name, times in provider.times_charged().items() if times > 1} == {"twice"}


async def test_a_backup_restored_without_its_secret_key_charges_and_raises_the_alarm(settings, provider, folder):
    old, new = (settings | {"database_url": None, "secret_key": None, "data_dir": folder / name} for name in "ab")
    async with running_ledger(old, roles=()) as ledger:
        await ledger.services.endpoints.add("operator-1", "https://127.0.0.1/hook", "https://127.0.0.1")
        made = backups.back_up(Settings(_env_file=None, **old), folder)
    await asyncio.to_thread(
        backups.restore, Settings(_env_file=None, **new), made.file, Caller("operator-1"), False, lambda *_: None
    )
    async with running_ledger(new) as ledger:
        await caught_up(ledger)
        await ledger.do(RESUME)
        await ledger.charge()
        await ledger.until("/v1/status", lambda status: [alarm["kind"] for alarm in status["alarms"]] == ["secret_key"])
    assert provider.kept() == {"order-1": PRICE}


async def test_the_hold_stays_while_a_forgotten_refunds_payment_has_an_unknown_status(
    settings, provider, copy_database
):
    async with running_ledger(settings) as ledger:
        hold = await ledger.charge(capture=False)
    restored = copy_database()
    async with running_ledger(settings) as ledger:
        await ledger.do(f"/v1/charges/{hold['id']}/capture")
        await ledger.settled(hold["id"])
        await ledger.refund(hold["id"], amount=1000)
    (intent,) = provider.all("payment_intent")
    provider.books.change(intent, status="novel")

    async with running_ledger(restored, roles=()) as ledger:
        with pytest.raises(Refusal, match="unknown status 'novel'"):
            await ledger.services.catch_up()
        provider.books.change(intent)
        await ledger.services.catch_up()
        assert (await ledger.read(f"/v1/charges/{hold['id']}"))["amount_refunded"] == 1000
