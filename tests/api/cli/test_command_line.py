from tests.support.client import Client
from tests.support.postgres import sql
from tests.support.processes import typed_as


async def test_show_prints_what_the_route_returns(ledger, cli):
    charge = await ledger.charge()

    assert (await cli("show", charge["id"], "--json")).json() == await ledger.read(f"/v1/charges/{charge['id']}")


async def test_a_history_lets_no_escape_sequence_reach_the_terminal(ledger, cli):
    charge = await ledger.charge("order-1", description="Mugs \x1b[2J[bold]")
    await ledger.refund(charge["id"], amount=999, note="Chipped \x1b[2J")

    shown = (await cli("show", "order-1")).out
    assert "49.99" in shown and "ChargeRefunded" in shown and "\x1b" not in shown


async def test_show_says_when_there_is_no_such_charge(ledger, cli):
    assert await cli("show", "order-3") == (2, "", "Error: No charge has this id or reference.\n")


async def test_reports_equal_the_routes_after_a_rebuild(ledger, cli):
    charge, _ = await ledger.charge("order-1"), await ledger.charge("order-2")
    await ledger.refund(charge["id"], amount=999)
    balances = await ledger.read("/v1/balances")

    assert (await cli("rebuild")).code == 0
    assert (await cli("balances", "--json")).json()["data"] == balances["data"]
    groups = (await ledger.read("/v1/duplicates"))["data"]
    assert (await cli("duplicates", "--json")).json()["data"] == groups != []


async def test_a_key_works_from_its_making_until_its_revoking(ledger, cli, database_url):
    made = (await cli("keys", "create", "--role", "auditor", "--name", "audit", "--as", "agent-1", "--json")).json()
    async with Client(ledger.base_url, made["secret"]) as auditor:
        assert (await auditor.get("/v1/balances")).status_code == 200
        assert (await cli("keys", "revoke", "audit", "--as", "agent-2")).code == 0
        assert (await auditor.get("/v1/balances")).status_code == 401

    (listed,) = (await cli("keys", "list", "--json")).json()["data"]
    assert (listed["id"], listed["role"], "secret" in listed) == (made["id"], "auditor", False)
    assert listed["revoked_at"]
    actors = sql(database_url, "SELECT actor FROM events WHERE type LIKE 'ApiKey%' ORDER BY position")
    assert actors == [(typed_as("agent-1"),), (typed_as("agent-2"),)]
