"""What the lifecycle tests do again and again."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import select

from ledger.store.inbox import WEBHOOK_PREFIX
from ledger.store.tables import work
from tests.support.waiting import eventually


def path(charge, *more):
    return "/".join(("/v1/charges", charge["id"], *more))


def hours_from_now(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).isoformat()


def refusal(response):
    return response.status_code, response.json()["code"]


def intent(provider, charge):
    return provider.books.get("payment_intent", charge["provider_payment_id"])


async def until_status(ledger, charge, status):
    return await ledger.until(path(charge), lambda found: found["status"] == status)


async def webhooks_followed(ledger):
    async def none_waits():
        return not await ledger.services.database.run(select(work).where(work.c.subject.startswith(WEBHOOK_PREFIX)))

    await eventually(none_waits)


async def told(ledger, provider, charge):
    """The charge, once the ledger has acted on all that the provider has to say."""
    await ledger.take_webhooks(provider)
    await webhooks_followed(ledger)
    return await ledger.read(path(charge))


async def agreed_balance(ledger, provider):
    """What the provider holds before fees, which our books must show too."""
    theirs = sum(entry["amount"] for entry in provider.all("balance_transaction"))

    def agrees(page):
        return sum(row["balance"] for row in page["data"] if row["account"] == "provider:stripe") == theirs

    await ledger.until("/v1/balances", lambda page: agrees(page) and not page["stale"])
    return theirs
