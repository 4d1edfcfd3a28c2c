"""Each call in flight holds a file descriptor, and many systems start a process with few."""

import asyncio

import pytest

from tests.support.postgres import sql
from tests.support.processes import ONCELEDGER, environment
from tests.support.shop import Shop
from tests.support.waiting import eventually

ORDERS = 170


@pytest.mark.parametrize(("limit", "at_once"), [("-S -n 64", ORDERS), ("-n 160", 32)])
async def test_a_worker_raises_its_limit_or_takes_on_fewer_calls(
    settings, database_url, tmp_path, serve, provider, limit, at_once
):
    shop = Shop(provider, (await serve(only="api,projector")).client)
    await shop.buy_all(range(ORDERS))
    held = provider.upset("POST /v1/payment_intents", times=ORDERS, hold="request")

    command = ("sh", "-c", f'ulimit {limit} && exec "$0" serve --only worker', ONCELEDGER)
    worker = await asyncio.create_subprocess_exec(*command, env=environment(settings), cwd=tmp_path)
    try:
        await eventually(lambda: held.met >= at_once)
        # Once those calls' leases have been extended, the worker has had every chance to begin more.
        ((leased_until,),) = sql(database_url, "SELECT max(leased_until) FROM work")
        extended = "SELECT count(*) FROM work WHERE leased_until > %s + interval '0.5 s'"
        await eventually(lambda: sql(database_url, extended, [leased_until])[0][0] >= at_once)
        assert held.met == at_once
        held.release.set()
        await shop.check()
    finally:
        worker.terminate()
        await worker.wait()
