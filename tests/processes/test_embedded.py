"""`serve` with no database and no provider set."""

import os
import re

import pytest

from tests.processes.servers import cut_power, postmaster
from tests.processes.shop import Shop
from tests.support.client import order
from tests.support.postgres import sql


@pytest.fixture
def settings(embedded):
    return {"data_dir": embedded.data_dir, "provider_timeout": 2}


async def test_a_first_start_needs_nothing_and_its_data_outlives_every_kind_of_stop(embedded, serve, cli):
    instance = await serve()
    (key,) = set(re.findall(r"olk_\w+", instance.output))
    shop = instance.client
    shop.headers["Authorization"] = f"Bearer {key}"
    assert f"curl http://127.0.0.1:{instance.port}/v1/charges" in instance.output
    first = await shop.charge("order-1")

    cut_power(embedded)
    accepted = await Shop(None, shop).insist("/v1/charges", order("order-2"), "press-1")
    assert (await cli("show", "order-2", "--json")).json()["id"] == accepted.json()["id"]
    await shop.settled(accepted.json()["id"])

    shown = instance.output.count(key)
    await instance.kill()
    await instance.start()
    assert instance.output.count(key) == shown
    assert (await shop.refund(first["id"], amount=999))["status"] == "succeeded"

    assert await instance.stop() == 0
    assert not (embedded.cluster / "postmaster.pid").exists()
    assert "provider:stripe,ZAR,99.98,9.99,89.99" in (await cli("balances", "--csv")).out
    assert not (embedded.cluster / "postmaster.pid").exists()


def test_a_process_that_inherited_a_dead_servers_id_does_not_block_the_start(embedded):
    with embedded:
        sql(embedded.url, "CREATE TABLE kept AS SELECT 1")
        dead = postmaster(embedded).pid
        cut_power(embedded)
        lock = embedded.cluster / "postmaster.pid"
        lock.write_text(lock.read_text().replace(str(dead), str(os.getpid()), 1))

        embedded.ensure_running()
        assert sql(embedded.url, "TABLE kept") == [(1,)]
