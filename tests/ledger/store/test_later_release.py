"""This release on a ledger that a later one has taken over. `tests/upgrade` has the releases before it."""

import json
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from ledger.domain import ids
from ledger.domain.events.base import UnknownEvent, decode
from ledger.domain.refusals import Refusal
from ledger.service.runner import utc_now
from ledger.store.records import Append, Write
from ledger.store.schema import FORMAT
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.postgres import sql
from tests.support.refused import refused
from tests.support.waiting import eventually

NEXT_FORMAT = f"CREATE OR REPLACE FUNCTION ledger_format() RETURNS integer LANGUAGE sql STABLE RETURN {FORMAT + 1}"
LATER_EVENT = SimpleNamespace(stored_as=("ChargeTeleported", 1), encode=lambda: "{}", occurred_at=lambda now: now)


async def test_a_later_format_is_refused_while_running_and_at_the_start(settings, database_url, cli):
    async with running_ledger(settings, roles=()) as ledger:
        await ledger.do("/v1/charges", order("waiting"))
        sql(database_url, "UPDATE alembic_version SET version_num = '0999'")
        assert (await cli("migrate")).code == 0, "a later revision of the same format is fine"
        sql(database_url, NEXT_FORMAT)
        position = await ledger.services.store.head()

        assert refused(await ledger.command("/v1/charges", order("new"))) == (503, "unknown_event")
        assert refused(await ledger.get("/readyz")) == (503, "unknown_event")
        with pytest.raises(Refusal, match=f"has format {FORMAT + 1}"):
            await ledger.services.store.lease(["charges"], 10, 60)
        assert await ledger.services.store.head() == position
        assert sql(database_url, "SELECT leased_until FROM work") == [(None,)]

    for command in (("serve", "--port", 0), ("migrate",), ("balances",), ("verify",)):
        finished = await cli(*command)
        assert (finished.code, f"has format {FORMAT + 1}" in finished.err) == (1, True), finished.err


@pytest.mark.parametrize(
    ("more", "named"),
    [({"later": 1}, "later"), ({"reason": "bad_weather"}, "reason")],
)
def test_a_field_or_value_from_a_later_release_makes_an_event_unknown(more, named):
    known = {"charge_id": "chg_1", "refund_id": "rfd_1", "amount": 1, "currency": "ZAR"}
    decode("RefundRequested", 1, json.dumps(known))

    with pytest.raises(UnknownEvent, match=f"RefundRequested .* `{named}`"):
        decode("RefundRequested", 1, json.dumps(known | more))


async def test_an_unknown_event_stops_its_payment_and_the_reports_loudly_and_nothing_else(settings, provider):
    async with running_ledger(settings, roles=()) as ledger:
        stopped = await ledger.do("/v1/charges", order("stopped"))
        write = Write(ids.payment_stream("stopped"), 1, [LATER_EVENT], "charges")
        assert await ledger.services.store.append(Append([write], "later-release", utc_now())) == "appended"

    with capture_logs() as logs:
        async with running_ledger(settings) as ledger:
            assert (await ledger.charge("other"))["status"] == "succeeded"
            for response in (
                await ledger.get(f"/v1/charges/{stopped['id']}"),
                await ledger.command("/v1/charges", order("stopped")),
            ):
                assert refused(response) == (503, "unknown_event")
                assert "ChargeTeleported" in response.json()["detail"]
            assert (await ledger.read("/v1/balances"))["stale"]

            def errors():
                return {
                    line["event"]
                    for line in logs
                    if (line["log_level"], line.get("code")) == ("error", "unknown_event")
                }

            await eventually(lambda: errors() >= {"work_stopped", "chore_stopped"})

    assert [intent["metadata"]["onceledger_reference"] for intent in provider.all("payment_intent")] == ["other"]
