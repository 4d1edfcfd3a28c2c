"""Roles apart on Redis, and a database with a standby."""

import asyncio
import signal
from urllib.parse import quote

import pytest
from psycopg.conninfo import conninfo_to_dict

from ledger.embedded.programs import run
from ledger.embedded.server import EmbeddedPostgres
from tests.support.in_process import running_ledger
from tests.support.postgres import sql
from tests.support.servers import cut_power
from tests.support.shop import Shop
from tests.support.waiting import eventually

pytestmark = pytest.mark.settings(provider_timeout=1)


async def test_roles_apart_lose_nothing_to_a_broker_that_is_flushed_frozen_restarted_or_away(broker, serve, provider):
    api = await serve(only="api", broker_url=broker.url)
    shop = Shop(provider, api.client)
    await shop.buy_all(range(4))
    assert ((await api.client.read("/v1/balances"))["stale"], provider.calls) == (True, [])
    workers = [await serve(only=roles, broker_url=broker.url) for roles in ("worker", "worker,projector")]
    await shop.check()

    async def through_the_broker():
        """Until Redis has been seen to carry some of the trade."""
        broker.ask("CONFIG RESETSTAT")
        await eventually(lambda: {"cmdstat_rpush", "cmdstat_hdel"} <= broker.ask("INFO", "commandstats").keys())

    trading = asyncio.create_task(shop.keep_trading(stop := asyncio.Event()))
    await through_the_broker()
    for _ in range(5):
        broker.ask("FLUSHALL")
        broker.ask("SCRIPT FLUSH")
        await shop.sold_more(1)
    broker.process.send_signal(signal.SIGSTOP)
    await shop.sold_more(5)
    await broker.kill()
    await shop.sold_more(5)
    assert await workers[0].stop() == 0
    await broker.start()
    await through_the_broker()
    stop.set()
    await trading

    await shop.check()
    assert "broker_unavailable" in workers[0].output + workers[1].output


async def test_a_failover_to_a_synchronous_standby_loses_nothing_acknowledged(embedded, settings, provider):
    standby = EmbeddedPostgres(embedded.data_dir / "standby")
    hosts = ",".join(quote(conninfo_to_dict(server.url)["host"], safe="") for server in (standby, embedded))
    with embedded as primary:
        standby.data_dir.mkdir()
        standby.data_dir.chmod(0o777)
        copy = ("-d", primary.url, "-D", standby.cluster, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        run(primary.programs() / "pg_basebackup", *copy).check_returncode()
        with standby:
            sql(primary.url, "ALTER SYSTEM SET synchronous_standby_names = '*'")
            sql(primary.url, "SELECT pg_reload_conf()")
            await eventually(lambda: sql(primary.url, "SELECT sync_state FROM pg_stat_replication") == [("sync",)])
            url = f"postgresql://onceledger@{hosts}/postgres"
            async with running_ledger(settings | {"database_url": url}) as ledger:
                shop = Shop(provider, ledger)
                provider.latency_seconds = 0.05
                trading = asyncio.create_task(shop.keep_trading(stop := asyncio.Event(), lanes=8))
                await shop.sold_more(24)

                cut_power(primary)
                assert (await ledger.get("/readyz")).status_code == 503
                assert await asyncio.to_thread(sql, standby.url, "SELECT pg_promote()") == [(True,)]
                await shop.sold_more(16)
                stop.set()
                await trading

                await shop.check()
