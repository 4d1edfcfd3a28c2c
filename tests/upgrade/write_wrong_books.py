"""Has release 0.1.0 adopt two months of untidy trade, which it books wrongly, and close the first.

Run it in this tree: `python -m tests.upgrade.write_wrong_books PATH_OF_THAT_RELEASES_ONCELEDGER`.
"""

import asyncio
import os
import subprocess
import sys
from datetime import UTC, datetime
from random import Random

import orjson

from ledger.embedded.server import EmbeddedPostgres
from ledger.providers.stripe.sandbox import past_trade
from tests.support.postgres import reachable_folder
from tests.support.provider import Provider
from tests.upgrade.released import WRONG_BOOKS

MONTHS = [datetime(2026, month, 1, tzinfo=UTC) for month in (9, 10, 11)]
_KINDS = ("counter", "payment_intent", "charge", "refund", "dispute", "payout", "balance_transaction")


async def write(command, folder, server):
    provider, stories = Provider(folder / "provider.sqlite"), [s._replace(weight=1) for s in past_trade.STORIES]
    steps = past_trade.script(Random(0), MONTHS[0].timestamp(), MONTHS[-1].timestamp(), 40, "zar", "order-", stories)
    provider.add_past_trade(steps, "trade")
    settings = {"DATA_DIR": folder, "DATABASE_URL": server.url, "STRIPE_API_KEY": provider.api_key}
    settings["STRIPE_API_BASE"] = await provider.listen()
    environment = os.environ | {f"ONCELEDGER_{name}": str(value) for name, value in settings.items()}

    async def release(*arguments):
        process = await asyncio.create_subprocess_exec(command, *arguments, stdout=-1, env=environment, cwd=folder)
        return (await process.communicate())[0]

    await release("reconcile", "--from", "2026-09-01", "--to", "2026-11-01", "--adopt", "--as", "operator")
    await release("books", "close", "2026-09", "--as", "operator")
    (WRONG_BOOKS / "september.csv").write_bytes(await release("journal", "--month", "2026-09"))
    (WRONG_BOOKS / "balances.json").write_bytes(orjson.dumps(orjson.loads(await release("balances", "--json"))))
    dump = ("--format=custom", f"--file={WRONG_BOOKS / 'ledger.dump'}", server.url)
    subprocess.run([server.programs() / "pg_dump", *dump], check=True)
    items = (item for kind in _KINDS for item in provider.all(kind))
    (WRONG_BOOKS / "provider.jsonl").write_bytes(b"".join(orjson.dumps(item) + b"\n" for item in items))
    await provider.close()


if __name__ == "__main__":
    WRONG_BOOKS.mkdir(exist_ok=True)
    with reachable_folder() as scratch, EmbeddedPostgres(scratch) as embedded:
        asyncio.run(write(sys.argv[1], scratch, embedded))
