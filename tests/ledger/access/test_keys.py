import os
from datetime import UTC, datetime, timedelta

import pytest

from api.cli.running import system_user
from ledger.access import keys
from ledger.access.names import check_key_name, command_line_actor
from ledger.access.rules import KEYS_STREAM
from ledger.domain.refusals import Refusal
from tests.api.console.support import Visitor, is_turned_away
from tests.support.client import Client
from tests.support.steps import refusal


async def test_a_key_and_its_console_session_end_when_it_expires_and_its_name_is_free(ledger, monkeypatch):
    ends = datetime.now(UTC) + timedelta(hours=1)
    _, secret = await ledger.services.keys.create("admin", "agent-1", "support", ends)
    async with Client(ledger.base_url, secret) as agent, Visitor(ledger) as visitor:
        await visitor.sign_in(secret)
        await visitor.open("/console")
        await agent.read("/v1/reviews")

        monkeypatch.setattr(keys, "utc_now", lambda: ends)

        assert refusal(await agent.get("/v1/reviews")) == (401, "unauthenticated")
        assert is_turned_away(await visitor.get("/console"))
        assert (await visitor.sign_in(secret)).status_code == 401
    await ledger.services.keys.create("admin", "agent-1", "support")
    assert [bool(key.revoked_at) for key in await ledger.services.keys.all()] == [True, False]


async def test_the_command_takes_an_expiry_and_limits_in_major_units_and_records_the_system_user(ledger, cli):
    terms = ("--expires", "90d", "--refund-limit", "5000 ZAR", "--refund-limit", "300 jpy", "--as", "sam")

    made = (await cli("keys", "create", "--role", "support", "--name", "agent-1", *terms, "--json")).json()

    assert made["refund_limits"] == {"ZAR": 500_000, "JPY": 300}
    assert 89 < (datetime.fromisoformat(made["expires_at"]) - datetime.now(UTC)) / timedelta(days=1) <= 90
    assert "5,000.00 ZAR" in (await cli("keys", "list")).out
    (created,) = await ledger.services.store.read_stream(KEYS_STREAM)
    assert created.actor == f"sam (system user {system_user()})"


async def test_the_command_refuses_terms_that_it_cannot_be_sure_of(ledger, cli):
    for terms, why in (
        (("--expires", "2020-01-01"), "in the future"),
        (("--expires", ""), "90d"),
        (("--refund-limit", "5000"), "its currency"),
        (("--refund-limit", "5,000 ZAR"), "no separator"),
        (("--refund-limit", "1,500 KWD"), "two ways"),
        (("--refund-limit", "5 ZAR", "--refund-limit", "6 zar"), "twice"),
    ):
        assert why in (await cli("keys", "create", "--role", "support", "--name", "agent-1", *terms)).err

    assert await ledger.services.keys.all() == []


@pytest.mark.parametrize(
    "name", ["onceledger", "processor", "Reconciler", " cleanup", "\uff43leanup", "sam (system user root)"]
)
def test_a_key_cannot_pass_for_the_service_or_the_command_line(name):
    with pytest.raises(Refusal):
        check_key_name(name)


def test_the_system_user_stands_alone_when_no_other_name_is_given():
    assert command_line_actor("sam", None) == command_line_actor("sam", "sam") == "sam"


def test_a_system_user_with_the_services_name_does_not_pass_for_the_service():
    assert command_line_actor("onceledger", None) == "onceledger (system user onceledger)"


def test_the_system_user_is_not_the_environments_to_say_and_needs_no_name(monkeypatch):
    real = system_user()
    for variable in ("USER", "LOGNAME"):
        monkeypatch.setenv(variable, "somebody-else")
    assert system_user() == real

    monkeypatch.setattr(os, "geteuid", lambda: 1_000_680_000)
    assert system_user() == "uid 1000680000"


async def test_a_key_that_another_process_has_just_made_has_its_limit(ledger):
    elsewhere = keys.Keys(ledger.services.store, None)
    await elsewhere.load()
    await ledger.services.keys.create("admin", "lead", "admin", refund_limits={"ZAR": 100})

    assert (await elsewhere.named("lead")).refund_limits == {"ZAR": 100}
