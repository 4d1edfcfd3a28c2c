"""A real PostgreSQL whose clock is moved by faketime."""

import shutil
import subprocess
from pathlib import Path

import pytest

from ledger.embedded.programs import run
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.postgres import sql
from tests.support.refused import refused
from tests.support.waiting import eventually

pytestmark = pytest.mark.skipif(not shutil.which("faketime"), reason="needs faketime, which Debian has")

HOUR = 3600


@pytest.fixture
def set_clock(embedded):
    """Sets how many seconds ahead the clock of the server at `embedded.url` is."""
    with embedded:
        offset = embedded.cluster / "offset"

    def set_clock(seconds):
        (draft := offset.with_suffix(".new")).write_text(f"{seconds:+}\n")
        draft.chmod(0o644)
        draft.rename(offset)

    set_clock(0)
    library = subprocess.check_output(["faketime", "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()
    faked = (f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={offset}", "FAKETIME_NO_CACHE=1")
    pg_ctl = (embedded.programs() / "pg_ctl", "-D", embedded.cluster, "-l", embedded.cluster / "server.log")
    options = "-c listen_addresses= -c unix_socket_directories=."
    run(Path("/usr/bin/env"), *faked, "DONT_FAKE_MONOTONIC=1", *pg_ctl, "-o", options, "start").check_returncode()
    yield set_clock
    run(*pg_ctl, "-m", "immediate", "stop")


@pytest.mark.settings(stripe_rate_limit=50)
async def test_a_clock_that_ran_an_hour_fast_is_reported_and_leaves_nothing_waiting(embedded, set_clock, settings):
    async with running_ledger(settings | {"database_url": embedded.url}) as ledger:
        await ledger.charge("before")
        set_clock(HOUR)
        await ledger.services.throttle.wait_turn("POST /v1/payment_intents")
        assert refused(await ledger.get("/readyz")) == (503, "database_unavailable")
        status = await ledger.until("/v1/status", lambda status: "forward by about 60 min" in " ".join(status["clock"]))
        assert "clock" in status["cannot_store"]
        set_clock(0)

        assert (await ledger.charge("after"))["status"] == "succeeded"
        await ledger.until("/v1/status", lambda status: "back by about 60 minutes" in " ".join(status["clock"]))
        assert "onceledger_clock_wrong 1.0" in (await ledger.get("/metrics")).text
        assert (await ledger.get("/readyz")).status_code == 200


async def test_work_goes_on_after_a_clock_is_set_back_while_the_service_is_stopped(
    embedded, set_clock, settings, provider
):
    settings |= {"database_url": embedded.url}
    async with running_ledger(settings) as ledger:
        await ledger.charge("before")
    async with running_ledger(settings, roles=()) as ledger:
        for reference in ("new", "leased", "retried"):
            await ledger.do("/v1/charges", order(reference, customer=reference))
    sql(embedded.url, "UPDATE work SET leased_until = now() + '4 s' WHERE subject = 'payment:leased'")
    sql(embedded.url, "UPDATE work SET tries = 20, due_at = now() + '1 s' WHERE subject = 'payment:retried'")
    set_clock(-HOUR)

    async with running_ledger(settings) as ledger:
        await eventually(lambda: len(provider.times_charged()) == 4)
        await ledger.until("/v1/status", lambda status: "jumped back" in " ".join(status["clock"]))
