"""What release 0.1.0 stored opens whole, and what it left open is finished."""

import psycopg
import pytest

from tests.ledger.shop_webhooks.conftest import Shop
from tests.support.client import Client
from tests.support.in_process import running_ledger
from tests.support.postgres import reachable_folder, sql
from tests.support.waiting import eventually
from tests.upgrade.released import ANSWERS, FOLDER, IDS, losses

KEPT_IN_THE_END = {
    "imported": 4999,
    "twice": 4999,
    "paid": 4499,
    "yen": 500,
    "hold": 3000,
    "challenge": 4999,
    "review": 4999 - 700,
    "pending-refund": 4999 - 800,
    "refund-in-doubt": 4999 - 900,
    "confirm-in-doubt": 4999,
    "create-in-doubt": 4999,
    "requested": 4999,
}
# As 0.1.0 sends them.
ITS_APPEND_AND_LEASES = (
    "SELECT * FROM append_events('[]', '[]', '[]', '[]', '[]')",
    "SELECT * FROM lease_work(CAST('{charges}' AS text[]), 1, '0 s', false)",
    "SELECT * FROM lease_deliveries('none', CAST('{}' AS text[]), 1, '0 s')",
)


async def check_whole(ledger):
    for path, answer in ANSWERS["reads"].items():
        assert losses(answer, await ledger.read(path), path) == []
    for path, text in ANSWERS["files"].items():
        assert (await ledger.get(path)).text == text
    first = ANSWERS["replay"]
    async with Client(ledger.base_url, ANSWERS["keys"]["app"]["secret"]) as shop:
        assert (await shop.get("/v1/charges")).status_code == 200
    async with Client(ledger.base_url, ANSWERS["keys"]["revoked"]["secret"]) as former:
        assert (await former.get("/v1/charges")).status_code == 401
    again = await ledger.command("/v1/charges", first["request"], first["key"])
    assert (again.status_code, again.text) == (first["status"], first["body"])


async def finish(ledger, provider):
    await ledger.do(f"/v1/charges/{IDS['hold']}/capture", {"amount": 3000})
    await ledger.settled(IDS["hold"])
    provider.play("pass_challenge", (await ledger.read(f"/v1/charges/{IDS['challenge']}"))["provider_payment_id"])
    await ledger.do(f"/v1/charges/{IDS['challenge']}/refresh")
    (review,) = (await ledger.read("/v1/reviews"))["data"]
    await ledger.do(f"/v1/reviews/{review['id']}/resolve", {"choice": "mark_failed", "reason": "Stripe made none"})
    provider.play("refund_in_dashboard", (await ledger.settled(IDS["review"]))["provider_payment_id"], 700)
    await ledger.take_webhooks(provider)

    for reference in KEPT_IN_THE_END.keys() - {"twice"}:
        await ledger.until(
            f"/v1/charges/{IDS[reference]}",
            lambda it: it["amount_captured"] - it["amount_refunded"] == KEPT_IN_THE_END[it["reference"]],
        )
    assert provider.kept() == KEPT_IN_THE_END
    assert provider.times_charged() == dict.fromkeys(KEPT_IN_THE_END, 1) | {"twice": 2}


@pytest.mark.settings(webhooks_allow_private=True)
async def test_its_dump_opens_whole_and_its_open_payments_and_webhooks_are_finished(
    settings, provider, database_url, cli
):
    shop = await Shop().open()
    sql(database_url, "UPDATE webhook_endpoints SET url = %s", [shop.url])
    try:
        async with running_ledger(settings, roles=["projector"]) as ledger:
            await check_whole(ledger)
        async with running_ledger(settings) as ledger:
            await finish(ledger, provider)
            heard = {("payment:requested", "ChargeRequested"), ("payment:requested", "ChargeSucceeded")}
            await eventually(lambda: heard <= {(event["stream"], event["type"]) for event in shop.taken})
    finally:
        await shop.runner.cleanup()

    assert shop.verified(ANSWERS["endpoint"]["secret"])
    verified = await cli("verify", "--checkpoint", FOLDER / "checkpoint.txt")
    assert verified.code == 0, verified


async def test_its_backup_opens_whole_and_its_open_payments_are_finished(settings, provider, cli):
    with reachable_folder() as folder:
        embedded = {"database_url": None, "data_dir": folder}
        restored = await cli("restore", FOLDER / "ledger.backup", **embedded)
        assert restored.code == 0, restored.err
        async with running_ledger(settings | embedded, roles=["projector"]) as ledger:
            await check_whole(ledger)
        provider.forget_keys()
        async with running_ledger(settings | embedded) as ledger:
            resumed = await cli("resume", "--yes", **embedded)
            assert resumed.code == 0, resumed.err
            await finish(ledger, provider)


async def test_its_export_verifies_and_replays_to_the_balances_that_it_gave(cli):
    verified = await cli("verify", FOLDER / "export.jsonl", "--checkpoint", FOLDER / "checkpoint.txt")
    replayed = await cli("replay", FOLDER / "export.jsonl", "--json")

    assert verified.code == 0, verified
    assert losses(ANSWERS["reads"]["/v1/balances"]["data"], replayed.json()["data"]) == []


async def test_after_the_migration_it_can_neither_append_nor_lease(database_url, cli):
    for statement in ITS_APPEND_AND_LEASES:
        sql(database_url, statement)

    assert (await cli("migrate")).code == 0

    for statement in ITS_APPEND_AND_LEASES:
        with pytest.raises(psycopg.OperationalError, match="Run the later release"):
            sql(database_url, statement)
    assert sql(database_url, "SELECT to_regnamespace('projections_v1')") == [(None,)]
