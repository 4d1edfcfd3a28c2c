"""A database goes back in time, or is copied, and nobody tells the ledger."""

import asyncio
import math
import shutil
import subprocess
from urllib.parse import quote

import pytest
from psycopg.conninfo import conninfo_to_dict

from api.settings import Settings
from api.wiring import open_services
from api.workflows.reconcile import ReconciliationRun, reconcile
from api.workflows.status import check_deploy
from ledger.embedded.programs import find_programs, run
from ledger.embedded.server import EmbeddedPostgres
from tests.ledger.restores.steps import caught_up, hide_the_change, posts, pretend_restart
from tests.support.client import order
from tests.support.dashboard import Dashboard
from tests.support.in_process import running_ledger
from tests.support.postgres import sql
from tests.support.refused import refused
from tests.support.servers import cut_power
from tests.support.waiting import eventually

LIST = "GET /v1/payment_intents"
RESUME = "/v1/processing/resume"


async def test_a_day_after_pg_restore_orders_and_refunds_sent_again_move_no_money(settings, postgres, provider):
    programs = find_programs(int(sql(settings["database_url"], "SHOW server_version_num")[0][0]) // 10_000)
    async with running_ledger(settings) as ledger:
        before = await ledger.charge("before")
        dump = subprocess.check_output([programs / "pg_dump", "--format=custom", settings["database_url"]])
        forgotten = [await ledger.charge(name) for name in ("first", "second")]
        await ledger.charge("retried", payment_method="pm_card_chargeDeclined")
        await ledger.charge("retried")
        await ledger.refund(before["id"], amount=500)
    kept = provider.kept()
    provider.forget_keys()
    provider.calls.clear()

    with postgres.database(migrated=False) as url:
        subprocess.run([programs / "pg_restore", f"--dbname={url}"], input=dump, check=True)
        slow = provider.upset(LIST, hold="request")
        async with running_ledger(settings | {"database_url": url}) as ledger:
            for name in ("first", "second", "retried", "new"):
                await ledger.do("/v1/charges", order(name))
            again = await ledger.do(f"/v1/charges/{before['id']}/refunds", {"amount": 500})
            assert (await ledger.read("/v1/status"))["hold"]["cause"] == "copy"
            assert 'onceledger_held{cause="copy"} 1' in (await ledger.get("/metrics")).text
            assert refused(await ledger.command(RESUME)) == (409, "catching_up")

            slow.release.set()
            status = await caught_up(ledger)
            assert (status["paused"], status["restore"]["forgotten"]) == (True, 5)
            assert ([alarm["kind"] for alarm in status["alarms"]], posts(provider)) == (["restore"], [])

            await ledger.do(RESUME)
            await ledger.until("/v1/status", lambda status: status["backlog"]["pending"] < 2)
            assert [(await ledger.settled(c["id"]))["provider_payment_id"] for c in forgotten] == [
                c["provider_payment_id"] for c in forgotten
            ]
            assert (await ledger.settled(again["id"]))["status"] == "needs_review"
            await ledger.charge("new")
            assert (await ledger.read("/v1/status"))["alarms"] == []
    assert (provider.kept(), set(provider.times_charged().values())) == (kept | {"new": 4999}, {1})


async def test_a_copied_folder_sends_nothing_while_the_original_restarts_unattended(settings, provider, folder):
    production, staging = (settings | {"database_url": None, "data_dir": folder / name} for name in ("a", "b"))
    async with running_ledger(production, roles=()) as ledger:
        waiting = [await ledger.do("/v1/charges", order(name)) for name in ("cancelled", "wanted")]
    subprocess.run(["cp", "-a", folder / "a", folder / "b"], check=True)
    async with running_ledger(production, roles=()) as ledger:
        assert (await ledger.read("/v1/processing"))["hold"]["cause"] == "restart"
        await ledger.do(f"/v1/charges/{waiting[0]['id']}/cancel")

    async with running_ledger(staging) as ledger:
        status = await caught_up(ledger)
        assert (status["paused"], status["restore"]["is_copy"], posts(provider)) == (True, True, [])
    shutil.rmtree(folder / "b")

    async with running_ledger(production) as ledger:
        await ledger.settled(waiting[1]["id"])
        assert not (await ledger.read("/v1/status"))["paused"]
    assert provider.kept() == {"wanted": 4999}


async def test_a_failover_to_a_standby_that_lagged_pauses(settings, provider, folder):
    standby = EmbeddedPostgres(folder / "standby")
    with EmbeddedPostgres(folder / "primary") as primary:
        hosts = ",".join(quote(conninfo_to_dict(server.url)["host"], safe="") for server in (standby, primary))
        async with running_ledger(settings | {"database_url": f"postgresql://onceledger@{hosts}/postgres"}) as ledger:
            await ledger.charge("replicated")
            standby.data_dir.mkdir()
            standby.data_dir.chmod(0o777)
            copy = ("-d", primary.url, "-D", standby.cluster, "-R", "--checkpoint=fast", "--no-sync")
            run(primary.programs() / "pg_basebackup", *copy).check_returncode()
            lost = await ledger.charge("lost")
            cut_power(primary)
            provider.forget_keys()
            with standby:
                assert await asyncio.to_thread(sql, standby.url, "SELECT pg_promote()") == [(True,)]

                async def send_again():
                    return (await ledger.command("/v1/charges", order("lost"), "again")).is_success

                await eventually(send_again)
                restore = (await caught_up(ledger))["restore"]
                assert (restore["is_copy"], restore["forgotten"]) == (False, 1)
                await ledger.do(RESUME)
                assert (await ledger.settled(lost["id"]))["provider_payment_id"] == lost["provider_payment_id"]
    assert provider.times_charged() == {"replicated": 1, "lost": 1}


async def test_calls_in_flight_and_spares_at_a_restart_are_not_forgotten_work(settings, provider):
    """No connection is lost here, as behind a pooler."""
    async with running_ledger(settings) as ledger:
        paid = await ledger.charge("paid")
        stuck = []
        for route, path, body in (
            ("POST /v1/refunds", f"/v1/charges/{paid['id']}/refunds", {"amount": 100}),
            ("POST .*/confirm", "/v1/charges", order("confirming")),
            ("POST /v1/payment_intents", "/v1/charges", order("creating")),
        ):
            fault = provider.upset(route, hold="answer")
            stuck.append(await ledger.do(path, body))
            await eventually(lambda fault=fault: fault.met)
        pretend_restart(settings["database_url"])
        head, listing = await ledger.services.store.head(), provider.upset(LIST, hold="request")
        stuck.append(await ledger.do("/v1/charges", order("meanwhile")))
        assert (await ledger.read("/v1/processing"))["hold"]["log_end"] == head

        listing.release.set()
        assert not (await caught_up(ledger))["paused"]
        provider.calm()
        assert {(await ledger.settled(one["id"]))["status"] for one in stuck} == {"succeeded"}


async def test_a_forgotten_payment_that_was_never_confirmed_raises_the_alarm_once(settings, provider, copy_database):
    async with running_ledger(settings) as ledger:
        await ledger.charge("before")
    restored = copy_database()
    async with running_ledger(settings) as ledger:
        confirm = provider.upset("POST .*/confirm", times=math.inf, status=503)
        await ledger.do("/v1/charges", order("unconfirmed"))
        await eventually(lambda: confirm.met)
    async with running_ledger(restored) as ledger:
        assert (await caught_up(ledger))["restore"]["forgotten"] == 1
        await ledger.do(RESUME)
        pretend_restart(restored["database_url"])
        assert not (await caught_up(ledger))["paused"]


@pytest.mark.parametrize("forgotten", ["charge", "refund"])
@pytest.mark.parametrize("shown_by", ["webhook", "reconciliation"])
async def test_forgotten_work_that_turns_up_later_pauses(settings, provider, copy_database, forgotten, shown_by):
    async with running_ledger(settings) as ledger:
        before = await ledger.charge("before")
    twin = copy_database()
    hide_the_change(twin["database_url"])
    async with running_ledger(twin) as ledger:
        await (ledger.charge("other") if forgotten == "charge" else ledger.refund(before["id"], amount=100))
    async with running_ledger(settings) as ledger:
        assert not (await caught_up(ledger))["paused"]
        await (
            ledger.take_webhooks(provider)
            if shown_by == "webhook"
            else reconcile(ledger.services, ReconciliationRun("clerk"))
        )
        status = await ledger.until("/v1/status", lambda status: status["paused"] and not status["hold"])
        assert (status["restore"]["is_copy"], status["restore"]["forgotten"]) == (False, 1)
        assert sum(provider.kept().values()) == -sum(
            balance for account, balance in (await ledger.balances()).items() if account in ("sales", "refunds")
        )


async def test_an_interrupted_reconcile_leaves_the_hold_and_resume_finishes_it(settings, provider, copy_database, cli):
    async with running_ledger(settings) as ledger:
        await ledger.charge("before")
    restored = copy_database()
    async with running_ledger(settings) as ledger:
        await asyncio.gather(*(ledger.charge(f"order-{number}") for number in range(5)))
    provider.forget_keys()

    listing = provider.upset("GET /v1/refunds", hold="request")
    async with open_services(Settings(_env_file=None, **restored)) as services:
        reconciling = asyncio.create_task(reconcile(services, ReconciliationRun("clerk", adopt=True)))
        await eventually(lambda: listing.met)
        reconciling.cancel()  # which is what Ctrl-C does
        await asyncio.wait([reconciling])
    provider.calm()

    assert "HELD" in (await cli("status", **restored)).out
    resumed = await cli("resume", **restored)
    assert resumed.code == 0 and "the provider had: 5" in resumed.out and "revocations" in resumed.out
    async with running_ledger(restored) as ledger:
        await asyncio.gather(*(ledger.charge(f"order-{number}") for number in range(6)))
    assert list(provider.times_charged().values()) == [1] * 7


async def test_when_the_provider_cannot_be_read_only_a_recorded_reason_ends_the_hold(ledger, provider, monkeypatch):
    monkeypatch.setattr("ledger.providers.stripe.lists.RETRY_SECONDS", ())
    provider.upset(LIST, times=math.inf, status=403)
    pretend_restart(ledger.services.settings.database_url.get_secret_value())
    waiting = await ledger.do("/v1/charges", order())
    await ledger.until("/v1/status", lambda status: status["hold"]["trouble"])

    assert "--skip-catch-up" in (await ledger.command(RESUME)).json()["detail"]
    assert refused(await ledger.command(RESUME, {"skip_catch_up": True})) == (400, "invalid_request")
    assert posts(provider) == []
    await ledger.do(RESUME, {"skip_catch_up": True, "reason": "A planned restart"}, key="skip")
    assert (await ledger.settled(waiting["id"]))["status"] == "succeeded"
    (skipped,) = (e for e in (await ledger.read("/v1/events"))["data"] if e["type"] == "CatchUpSkipped")
    assert (skipped["actor"], skipped["data"]["reason"]) == ("admin", "A planned restart")

    pretend_restart(ledger.services.settings.database_url.get_secret_value())
    await ledger.do(RESUME, {"skip_catch_up": True, "reason": "A planned restart"}, key="skip")
    assert (await ledger.read("/v1/status"))["hold"]


async def test_a_ledger_that_was_never_served_has_nothing_to_catch_up(settings, copy_database):
    async with open_services(Settings(_env_file=None, **settings), create=True):
        pass
    async with running_ledger(copy_database(), roles=()) as ledger:
        assert (await ledger.read("/v1/processing"))["hold"] is None


async def test_resume_from_a_script_does_not_send_look_alikes_unasked(ledger, provider, cli):
    await ledger.do("/v1/processing/pause", {"reason": "A loop"})
    waiting = [await ledger.do("/v1/charges", order(f"retry-{number}")) for number in range(3)]

    for options in ((), ("--json",)):
        refusal = await cli("resume", *options)
        assert refusal.code != 0 and "--yes" in refusal.err + refusal.out
    assert ((await ledger.read("/v1/processing"))["paused"], posts(provider)) == (True, [])
    assert (await cli("resume", "--yes")).code == 0
    assert (await ledger.settled(waiting[2]["id"]))["status"] == "succeeded"


async def test_a_folder_copied_to_the_same_path_on_another_machine_is_a_copy(settings, provider, folder):
    embedded = settings | {"database_url": None, "data_dir": folder / "ledger"}
    async with running_ledger(embedded, roles=()) as ledger:
        await ledger.do("/v1/charges", order("cancelled-in-production"))
    production = (folder / "ledger").rename(folder / "production")
    subprocess.run(["cp", "-a", production, folder / "ledger"], check=True)

    async with running_ledger(embedded) as ledger:
        assert ((await caught_up(ledger))["paused"], posts(provider)) == (True, [])


@pytest.mark.parametrize("adopt", [True, False])
async def test_an_order_that_other_code_paid_after_the_backup_is_not_charged_again(
    settings, provider, copy_database, adopt
):
    async with running_ledger(settings, roles=()) as ledger:
        waiting = await ledger.do("/v1/charges", order("order-1"))
    restored = copy_database() | {"adopt": adopt}
    Dashboard(provider).charge(metadata={"order_id": "order-1"})

    async with running_ledger(restored) as ledger:
        assert (await caught_up(ledger))["restore"]["forgotten"] == 0
        await ledger.do(RESUME)
        await ledger.settled(waiting["id"])
    assert provider.times_charged() == {"order-1": 1 if adopt else 2}


async def test_no_order_is_called_unpaid_before_the_ledger_has_caught_up(settings, provider, copy_database):
    async with running_ledger(settings) as ledger:
        await ledger.charge("before")
    restored = copy_database()
    async with running_ledger(settings) as ledger:
        await ledger.charge("forgotten")

    listing = provider.upset(LIST, hold="request")
    async with running_ledger(restored) as ledger:
        assert refused(await ledger.get("/v1/references/forgotten")) == (409, "catching_up")
        assert refused(await ledger.get("/v1/references?state=unpaid")) == (409, "catching_up")
        assert (await ledger.read("/v1/references/before"))["state"] == "paid"
        assert not (await check_deploy(ledger.services)).safe
        listing.release.set()
        await caught_up(ledger)
        states = [(await ledger.read(f"/v1/references/{name}"))["state"] for name in ("forgotten", "never-sent")]
        assert states == ["paid", "unpaid"]
