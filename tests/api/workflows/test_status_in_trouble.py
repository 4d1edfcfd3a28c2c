"""`status` and the reports, when a role or the projections are broken."""

from datetime import datetime

import psycopg
import pytest

from api.monitoring import gauges
from api.workflows.status import check_deploy
from projections.engine import reader
from projections.engine.definition import SCHEMA
from tests.api.console.support import Visitor
from tests.support.client import ADMIN_KEY, order
from tests.support.in_process import running_ledger
from tests.support.postgres import sql


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(reader, "PATIENCE_SECONDS", 0)


def states(status):
    return {role["role"]: role["state"] for role in status["roles"]}


async def test_an_event_that_cannot_be_projected_leaves_stale_figures_with_their_position_and_age(
    ledger, database_url, cli
):
    await ledger.charge("before")
    position = (await ledger.until("/v1/balances", lambda page: not page["stale"]))["position"]
    sql(database_url, f"ALTER TABLE {SCHEMA}.charges ADD CONSTRAINT obstacle CHECK (false) NOT VALID")
    await ledger.charge("after")
    ((missing_since,),) = sql(database_url, "SELECT recorded_at FROM events WHERE position = %s", [position + 1])

    status = await ledger.until("/v1/status", lambda status: states(status)["projector"] == "failing")
    balances = await cli("balances", "--json")
    for report in (status, await ledger.read("/v1/duplicates"), balances.json()):
        assert (report["stale"], report["position"]) == (True, position)
        assert datetime.fromisoformat(report["stale_since"]) == missing_since
    assert f"STALE: the reports stop at position {position}," in balances.err and "obstacle" in balances.err
    assert 'onceledger_role_failing{role="projector"} 1.0' in (await ledger.get("/metrics")).text
    assert not (await check_deploy(ledger.services)).safe
    printed = await cli("status")
    assert printed.code == 0
    assert "projector FAILING" in printed.out and f"as of position {position}," in printed.out
    async with Visitor(ledger) as visitor:
        await visitor.sign_in(ADMIN_KEY)
        page = (await visitor.open("/console")).text
    assert "The projector is failing." in page and f"They stop at position {position}," in page


async def test_nothing_is_resumed_or_downloaded_from_stale_reports_without_a_word(ledger, database_url, cli):
    await ledger.do("/v1/processing/pause", {"reason": "A loop"})
    position = (await ledger.until("/v1/balances", lambda page: not page["stale"]))["position"]
    sql(database_url, f"ALTER TABLE {SCHEMA}.charges ADD CONSTRAINT obstacle CHECK (false) NOT VALID")
    for reference in ("first-try", "second-try"):
        await ledger.do("/v1/charges", order(reference))

    resumed = await cli("resume")

    assert resumed.code == 1 and "more may be waiting" in resumed.out and "--yes" in resumed.err
    assert (await ledger.read("/v1/processing"))["paused"]
    async with Visitor(ledger) as visitor:
        await visitor.sign_in(ADMIN_KEY)
        assert "Nothing is waiting" not in (await visitor.open("/console/resume")).text
        for page in ("resume", "flags"):
            assert f"They stop at position {position}," in (await visitor.open(f"/console/{page}")).text
        for file in ("duplicates.csv", "books/journal"):
            assert "The reports have not caught up" in (await visitor.get(f"/console/{file}")).text


async def test_status_answers_without_reports_and_says_which_roles_are_down(settings, database_url):
    async with running_ledger(settings, roles=["api"]) as ledger:
        sql(database_url, "INSERT INTO heartbeats VALUES ('killed', 'worker', now() - interval '1 minute', 0)")
        await ledger.do("/v1/processing/pause", {"reason": "An outage"})
        for damage, said in (
            (f"DROP TABLE {SCHEMA}.charges", "does not exist"),
            (f"DROP SCHEMA {SCHEMA} CASCADE", "being built"),
        ):
            sql(database_url, damage)

            status = await ledger.until("/v1/status", lambda status: states(status)["api"] == "running")

            assert (status["paused"], status["stale"], status["backlog"]) == (True, True, None)
            assert said in status["reports_trouble"]
            assert states(status) == {"api": "running", "worker": "down", "projector": "down"}
            assert [bool(role["last_seen_at"]) for role in status["roles"]] == [True, True, False]
            assert 'onceledger_role_processes{role="worker"} 0.0' in (await ledger.get("/metrics")).text


async def test_a_locked_report_holds_up_neither_status_nor_a_scrape(ledger, database_url, monkeypatch):
    monkeypatch.setattr(gauges, "_REPORTS_SECONDS", 0.1)
    monkeypatch.setattr("api.workflows.status._REPORTS_SECONDS", 0.1)
    with psycopg.connect(database_url) as maintenance:
        maintenance.execute(f"LOCK TABLE {SCHEMA}.charges")

        assert (await ledger.read("/v1/status"))["reports_trouble"]
        page = (await ledger.get("/metrics")).text

    assert "onceledger_cannot_store 0.0" in page and "onceledger_unsettled_charges" not in page


async def test_show_gives_a_charge_without_its_fees_when_the_reports_cannot_be_read(ledger, database_url, cli):
    charge = await ledger.charge()
    sql(database_url, f"ALTER TABLE {SCHEMA}.postings RENAME TO lost")

    shown = await cli("show", "order-1")

    assert shown.code == 0 and charge["id"] in shown.out
    assert "Fees are left out. The database refused" in shown.err
