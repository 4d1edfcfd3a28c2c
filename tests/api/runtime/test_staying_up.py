"""Real processes that cannot log, die or freeze. The service goes on, and says what happened."""

import asyncio
import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.support.client import order
from tests.support.forked import Forked
from tests.support.postgres import sql
from tests.support.processes import Instance, environment
from tests.support.servers import postmaster
from tests.support.shop import Shop
from tests.support.waiting import eventually


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
async def test_with_no_room_for_its_log_the_service_charges_and_restarts_its_roles(settings, tmp_path, provider):
    instance = Instance(settings, tmp_path)
    arguments = ["serve", "--port", str(instance.port)]
    instance.process = Forked(arguments, environment(settings), tmp_path, os.devnull, "/dev/full", "/dev/full")
    try:
        shop = Shop(provider, instance.client)
        await asyncio.wait_for(shop.buy(0), 30)
        for role in psutil.Process(instance.process.pid).children():
            role.kill()
        await shop.buy(1)
        await shop.check()

        async def is_counted():
            page = (await instance.client.get("/metrics")).text
            return 'role_restarts_total{role="worker"} 1.0' in page and "log_lines_lost_total 0.0" not in page

        await eventually(is_counted)
        assert await instance.stop() == 0
    finally:
        await instance.kill()
        await instance.client.aclose()


@pytest.mark.settings(provider_timeout=120)
async def test_a_slow_call_stays_with_its_worker_until_that_is_killed(serve, provider, database_url):
    first = await serve()
    slow = provider.upset("POST .*/confirm", times=2, hold="request")
    charge = await first.client.do("/v1/charges", order())
    await eventually(lambda: slow.met)
    second = await serve(only="api,worker")
    calls = len(provider.calls)
    await asyncio.sleep(6)  # longer than a lease and a look for work
    assert (slow.met, len(provider.calls)) == (1, calls)

    await first.kill()
    assert sql(database_url, "SELECT leased_until < now() + '5 s' FROM work") == [(True,)]
    await eventually(lambda: slow.met == 2)  # long before the call's own timeout
    provider.calm()

    await second.client.until(f"/v1/charges/{charge['id']}", lambda found: found["status"] == "succeeded")
    assert provider.times_charged() == {"order-1": 1}


async def test_roles_without_the_api_start_the_embedded_database_again(embedded, serve):
    instance = await serve(only="worker,projector", database_url=None, data_dir=embedded.data_dir)
    await eventually(lambda: len(busy_roles(instance)) == 2)
    (killed := postmaster(embedded)).send_signal(signal.SIGKILL)

    def is_replaced():
        try:
            return postmaster(embedded).pid != killed.pid
        except (FileNotFoundError, IndexError, psutil.NoSuchProcess):
            return False

    await eventually(is_replaced)
    assert await instance.stop() == 0


def busy_roles(instance):
    """Those that have begun their chores, which start a thread."""
    parent = psutil.Process(instance.process.pid)
    return {child for child in parent.children() if child.cmdline() == parent.cmdline() and child.num_threads() > 1}
