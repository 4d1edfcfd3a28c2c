"""Books that release 0.1.0 got wrong mend themselves, and what was filed stays as it was."""

import json

import pytest

from tests.support.in_process import running_ledger
from tests.support.running import held, provider_lines, statement_lines
from tests.support.waiting import eventually
from tests.upgrade import released
from tests.upgrade.released import WRONG_BOOKS
from tests.upgrade.write_wrong_books import MONTHS


@pytest.fixture
def database_url(postgres, provider):
    with postgres.database(migrated=False) as url:
        released.load_dump(url, WRONG_BOOKS)
        released.load_provider(provider, WRONG_BOOKS)
        yield url


async def test_the_schedule_corrects_them_by_new_events(settings, provider):
    then = json.loads((WRONG_BOOKS / "balances.json").read_text())
    theirs = {currency.upper(): amount for currency, amount in provider.books.balance().items()}
    assert {row["currency"]: row["balance"] for row in then["data"] if row["account"] == "provider:stripe"} != theirs
    pending = {
        item["id"] for kind in ("charge", "refund") for item in provider.all(kind) if item["status"] == "pending"
    }

    async with running_ledger(settings | {"reconcile_every": 0.2}) as ledger:

        async def has_checked_the_balance():
            runs = (await ledger.read("/v1/reconciliations"))["data"]
            return next((run for run in runs if run["balances"] and all(b["checked"] for b in run["balances"])), None)

        assert (await eventually(has_checked_the_balance))["differences"] == 0
        assert await held(ledger) == theirs
        lines, _ = await statement_lines(ledger, MONTHS[0], MONTHS[-1])
        assert lines == provider_lines(provider, MONTHS[0], MONTHS[-1], pending)

        assert (await ledger.get("/v1/journal?month=2026-09")).content == (WRONG_BOOKS / "september.csv").read_bytes()
        assert (await ledger.read("/v1/balances", at_position=then["position"]))["data"] == then["data"]
        assert any(part["late"] for part in (await ledger.read("/v1/statement", month="2026-10"))["data"])
