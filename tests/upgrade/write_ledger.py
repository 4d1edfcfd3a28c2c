"""Has a release write the small ledger that every later one must open. See docs/internals/contributing.md.

It runs in that release's own tree and environment, so the imports below are the release's.
"""

import asyncio
import json
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ledger.store.embedded.server import EmbeddedPostgres
from tests.duplicates.exports import export_of, pay_elsewhere
from tests.webhooks.conftest import Shop

from tests.support.client import ADMIN_KEY, order
from tests.support.postgres import reachable_folder
from tests.support.processes import Instance, run_command
from tests.support.provider import WEBHOOK_SECRET, Provider
from tests.support.waiting import eventually

LAST_MONTH = datetime.now(UTC).replace(day=1, hour=12) - timedelta(days=15)
MONTH = f"{LAST_MONTH:%Y-%m}"
FIRST = order("paid", email="thandi@example.com", description="Tea, 雪", metadata={"basket": "7"})
CHALLENGE = {"customer_present": True, "expires_at": "2099-01-01T00:00:00Z"}


async def bring_in_last_month(cli, ledger, provider, folder):
    """Other code charged one order once and another twice. The month is closed, and the extra charge refunded."""
    for minute, name in enumerate(("imported", "twice", "twice")):
        provider.books.clock = lambda minute=minute: LAST_MONTH.timestamp() + 60 * minute
        pay_elsewhere(provider, name, customer=f"cus_{name}")
    provider.books.clock = time.time
    export_of(provider, folder / "payments.csv")
    await cli("import", "payments.csv", "--as", "operator")
    await cli("reconcile", "--from", f"{MONTH}-01", "--adopt", "--as", "operator")
    await cli("books", "close", MONTH, "--as", "operator")
    plan = await ledger.do("/v1/cleanups", {"notify": False})
    await ledger.do(f"/v1/cleanups/{plan['id']}/apply")
    await ledger.until(f"/v1/cleanups/{plan['id']}", lambda cleanup: cleanup["status"] == "done")


async def trade(ledger, provider):
    """Ends with three calls that the provider has carried out and not answered."""
    first = await ledger.command("/v1/charges", FIRST, "first-press")
    await ledger.refund((await ledger.settled(first.json()["id"]))["id"], amount=500, reference="return-1")
    await ledger.charge("declined", payment_method="pm_card_chargeDeclined")
    await ledger.charge("yen", amount=500, currency="JPY")
    await ledger.charge("hold", capture=False)
    await ledger.charge("challenge", payment_method="pm_card_authenticationRequired", **CHALLENGE)
    await ledger.refund((await ledger.charge("review", payment_method="pm_card_refundStored500"))["id"], amount=700)
    pending = await ledger.charge("pending-refund", payment_method="pm_card_pendingRefund")
    refund = await ledger.do(f"/v1/charges/{pending['id']}/refunds", {"amount": 800})
    await ledger.until(f"/v1/refunds/{refund['id']}", lambda refund: refund["provider_refund_id"])

    refunded = await ledger.charge("refund-in-doubt")
    for route, path, body in (
        ("POST /v1/refunds", f"/v1/charges/{refunded['id']}/refunds", {"amount": 900}),
        ("POST .*/confirm", "/v1/charges", order("confirm-in-doubt")),
        ("POST /v1/payment_intents", "/v1/charges", order("create-in-doubt")),
    ):
        fault = provider.upset(route, hold="answer")
        await ledger.do(path, body)
        await eventually(lambda fault=fault: fault.met)
    return {"key": "first-press", "request": FIRST, "status": first.status_code, "body": first.text}


async def answers_of(ledger):
    charges = await ledger.read("/v1/charges")
    paths = [f"/v1/charges/{charge['id']}" for charge in charges["data"]]
    paths += [f"/v1/cleanups/{cleanup['id']}" for cleanup in (await ledger.read("/v1/cleanups"))["data"]]
    paths += [f"/v1/{name}" for name in ("balances", "books", "duplicates", "reviews", "customers/c-42")]
    paths += [f"/v1/events?limit={charges['position']}", "/v1/charges?q=thandi@example.com"]
    paths += [f"/v1/{name}?month={MONTH}" for name in ("statement", "postings")]
    return {path: await ledger.read(path) for path in paths}


async def write(out, folder, server):
    provider, shop = Provider(folder / "provider.sqlite"), await Shop().open()
    settings = {
        "data_dir": folder,
        "admin_key": ADMIN_KEY,
        "stripe_api_key": provider.api_key,
        "stripe_api_base": await provider.listen(),
        "stripe_webhook_secret": WEBHOOK_SECRET,
        "reconcile_every": 0,
        "webhooks_allow_private": True,
    }

    async def cli(*arguments):
        finished = await run_command(settings, folder, *arguments)
        assert finished.code == 0, finished
        return finished

    async def make_key(role, name):
        return (await cli("keys", "create", "--role", role, "--name", name, "--as", "operator", "--json")).json()

    instance = Instance(settings, folder)
    try:
        ledger = (await instance.start()).client
        keys = {"app": await make_key("app", "shop"), "revoked": await make_key("auditor", "former")}
        await cli("keys", "revoke", "former", "--as", "operator")
        endpoint = (await cli("webhooks", "add", shop.url, "--as", "operator", "--json")).json()
        await bring_in_last_month(cli, ledger, provider, folder)
        replay = await trade(ledger, provider)
        await instance.kill()

        instance.only = "api,projector"
        await instance.start()
        await ledger.do("/v1/charges", order("requested"))
        journal = f"/v1/journal?month={MONTH}"
        kept = {"keys": keys, "endpoint": endpoint, "replay": replay, "reads": await answers_of(ledger)}
        kept["files"] = {journal: (await ledger.get(journal)).text}
    finally:
        await instance.kill()
        provider.calm()

    (out / "answers.json").write_text(json.dumps(kept, ensure_ascii=False) + "\n", "utf-8")
    (out / "export.jsonl").write_text((await cli("export")).out, "utf-8")
    (out / "checkpoint.txt").write_text((await cli("checkpoint")).out, "utf-8")
    await cli("backup", out / "ledger.backup")
    dump = ("--format=custom", f"--file={out / 'ledger.dump'}", server.url)
    subprocess.run([server.programs() / "pg_dump", *dump], check=True)
    items = provider.books.shelves._file.execute("SELECT json FROM items WHERE kind <> 'event' ORDER BY kind, id")
    (out / "provider.jsonl").write_bytes(b"".join(item + b"\n" for (item,) in items))
    await provider.close()


if __name__ == "__main__":
    (target := Path(sys.argv[1]).resolve()).mkdir()
    with reachable_folder() as scratch, EmbeddedPostgres(scratch) as embedded:
        asyncio.run(write(target, scratch, embedded))
