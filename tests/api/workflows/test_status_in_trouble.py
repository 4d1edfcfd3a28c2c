"""`status` and the reports, when a role or the projections are broken."""

from datetime import datetime

import pytest

from api.workflows.status import check_deploy
from projections.engine import reader
from projections.engine.definition import SCHEMA
from tests.api.console.support import Visitor
from tests.support.client import ADMIN_KEY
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


async def test_show_gives_a_charge_without_its_fees_when_the_reports_cannot_be_read(ledger, database_url, cli):
    charge = await ledger.charge()
    sql(database_url, f"ALTER TABLE {SCHEMA}.postings RENAME TO lost")

    shown = await cli("show", "order-1")

    assert shown.code == 0 and charge["id"] in shown.out
    assert "Fees are left out. The database refused" in shown.err
