from collections import Counter, defaultdict
from datetime import datetime

from api.workflows.reconcile import ReconciliationRun, reconcile
from ledger.alarms.views import read_alarms
from ledger.controls.streams import read_controls
from tests.support.waiting import eventually

LONG_AGO = datetime.fromisoformat("2025-01-01T00:00Z")
LINE_OF_CATEGORY = {
    "charge": "charges",
    "charge_failure": "charges",
    "partial_capture_reversal": "charges",
    "refund": "refunds",
    "refund_failure": "refunds",
    "dispute": "disputes",
    "dispute_reversal": "disputes",
    "fee": "fees",
    "network_cost": "fees",
    "payout": "payouts",
    "payout_reversal": "payouts",
}
KIND_OF_PREFIX = {"ch": "charge", "re": "refund", "du": "dispute"}


async def reconciled(ledger, **options):
    """The result as the API shows it, with all its rows."""
    result = await reconcile(ledger.services, ReconciliationRun("bookkeeper", **options))
    return await ledger.read(f"/v1/reconciliations/{result.id}", limit=1000)


async def close(ledger, until, key=None, **body):
    """The first answer that is not `reconciling`."""

    async def ask():
        answer = await ledger.command("/v1/books/close", {"to": str(until).replace(" ", "T"), **body}, key)
        return answer.json().get("code") != "reconciling" and answer

    return await eventually(ask)


def unmatched(result):
    rows = [row for row in result["data"] if row["outcome"] not in ("matched", "unbooked")]
    return sorted((row["outcome"], row["kind"], (row["theirs"] or row["ours"])["amount"]) for row in rows)


async def held(ledger):
    rows = (await ledger.read("/v1/balances"))["data"]
    return {row["currency"]: row["balance"] for row in rows if row["account"] == "provider:stripe" and row["balance"]}


def provider_lines(provider, start, end, pending=()):
    """By currency, what the provider's own entries add to its balance on each line of a statement.

    A converted sale, refund or dispute is on its line in the customer's currency, and `other` holds the conversion.
    Here it is valued at its entry's own rate.
    """
    lines = defaultdict(Counter)
    for entry in provider.all("balance_transaction"):
        if not start.timestamp() <= entry["created"] < end.timestamp():
            continue
        currency = entry["currency"].upper()
        line = "other" if entry["source"] in pending else LINE_OF_CATEGORY.get(entry["reporting_category"], "other")
        if entry["exchange_rate"] and line != "other":
            source = provider.books.get(KIND_OF_PREFIX[entry["source"][:2]], entry["source"])
            original = round(entry["amount"] / entry["exchange_rate"])
            lines[source["currency"].upper()].update({line: original, "other": -original})
            line = "other"
        lines[currency].update({line: entry["amount"]})
        lines[currency].update(fees=-entry["fee"])
    return _without_zeros(lines)


async def statement_lines(ledger, start, end):
    """The statement's lines with the sign of what they add, and its closing balances."""
    parts = (await ledger.read("/v1/statement", **{"from": start.isoformat(), "to": end.isoformat()}))["data"]
    signs = {"charges": 1, "refunds": -1, "disputes": -1, "fees": -1, "payouts": -1, "other": 1}
    lines = {part["currency"]: {line: sign * part[line] for line, sign in signs.items()} for part in parts}
    return _without_zeros(lines), {part["currency"]: part["closing"] for part in parts if part["closing"]}


def _without_zeros(lines):
    kept = {code: Counter({line: net for line, net in nets.items() if net}) for code, nets in lines.items()}
    return {code: nets for code, nets in kept.items() if nets}


async def standing_alarms(services):
    return await read_alarms(services.store, await read_controls(services.store))
