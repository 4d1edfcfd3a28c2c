"""Random months of trade, brought in any way and in any order, must come to the provider's own sums."""

import asyncio
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from random import Random

import pytest

from ledger.domain.observe.export_rows import ExportedCharge
from ledger.payments.importing import import_charges
from ledger.processor.inbox import adoption_by_metadata, follow_webhook
from ledger.providers.stripe.sandbox import past_trade
from ledger.providers.stripe.webhooks import webhook_of
from tests.support.running import provider_lines, reconciled, statement_lines, unmatched

MONTHS = [datetime(2025, month, 1, tzinfo=UTC) for month in (3, 4, 5, 6)]
START, END = MONTHS[0], MONTHS[-1]


def export(provider, rng):
    """Each file has its own choice of ids, and shows a refund or dispute as it stood when the file was made."""
    ids, rows = rng.choice(("charge", "payment", "both")), []
    for charge in provider.all("charge"):
        if charge["status"] != "succeeded" or not charge["captured"] or rng.random() < 0.3:
            continue
        dispute = next(provider.books.objects.newest_first("dispute", charge["id"]), None)
        row = ExportedCharge(
            charge["payment_intent" if ids == "payment" else "id"],
            datetime.fromtimestamp(charge["created"], UTC),
            charge["amount_captured"] + charge.get("amount_released", 0),
            charge["currency"].upper(),
            refunded=charge["amount_refunded"],
            reference=rng.choice((None, charge["metadata"]["order_id"])),
            disputed=dispute["amount"] if dispute else 0,
            dispute_status=dispute and dispute["status"],
            payment_id=None if ids == "charge" else charge["payment_intent"],
        )
        rows.append(row)
    return rows


async def hear_webhooks(ledger, provider, rng):
    """Some are lost, and the rest come in any order."""
    context, events = await ledger.services.processor_context(), provider.all("event")
    for event in events:
        provider.books.objects.remove("event", event["id"])
    for event in rng.sample(events, len(events) * 2 // 3):
        assert await follow_webhook(context, webhook_of(event), adoption_by_metadata(None))


async def bring_some_in(ledger, provider, rng, exports):
    exports.append(export(provider, rng))
    start = START + timedelta(days=rng.uniform(0, 80))
    ways = [
        lambda: hear_webhooks(ledger, provider, rng),
        lambda: import_charges(ledger.services.log, "operator", rng.choice(exports)),
        lambda: reconciled(ledger, start=start, end=start + timedelta(days=rng.uniform(1, 30)), adopt=True),
    ]
    await asyncio.gather(*(way() for way in rng.sample(ways, rng.randint(1, 3))))


def pending_debits_and_refunds(provider):
    return {item["id"] for kind in ("charge", "refund") for item in provider.all(kind) if item["status"] == "pending"}


@pytest.mark.parametrize("seed", range(2))
async def test_each_months_closing_and_each_line_are_the_providers_own(ledger, provider, seed):
    rng, exports, stories = Random(seed), [], [story._replace(weight=1) for story in past_trade.STORIES]
    steps = past_trade.script(
        rng, START.timestamp(), END.timestamp(), 30, rng.choice(("zar", "usd")), "order-", stories
    )
    for first, last in pairwise([0, *sorted(rng.sample(range(len(steps)), 3)), len(steps)]):
        past_trade.take_steps(provider.books, steps[first:last])
        await bring_some_in(ledger, provider, rng, exports)

    months = list(pairwise(MONTHS))
    for start, end in rng.sample(months, len(months)):
        await reconciled(ledger, start=start, end=end, adopt=True)

    head, closing = await ledger.services.store.head(), Counter()
    pending = pending_debits_and_refunds(provider)
    for start, end in months:
        theirs = defaultdict(Counter, provider_lines(provider, start, end, pending))
        closing.update({currency: lines.total() for currency, lines in theirs.items()})
        ours, closings = await statement_lines(ledger, start, end)
        assert (ours, closings) == (theirs, {code: held for code, held in closing.items() if held}), start
    again = await reconciled(ledger, start=START, end=END, adopt=True)
    assert again["differences"] == 0, unmatched(again)
    assert all(each["ours"] == each["theirs"] for each in again["movements"] + again["balances"])
    assert await ledger.services.store.head() == head
