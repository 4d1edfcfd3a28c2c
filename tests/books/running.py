from datetime import datetime

from api.reconciling import Run, reconcile

LONG_AGO = datetime.fromisoformat("2025-01-01T00:00Z")


async def reconciled(ledger, **options):
    """The result as the API shows it, with all its rows."""
    result = await reconcile(ledger.services, Run("bookkeeper", **options))
    return await ledger.read(f"/v1/reconciliations/{result.id}", limit=1000)


def unmatched(result):
    rows = [row for row in result["data"] if row["outcome"] not in ("matched", "unbooked")]
    return sorted((row["outcome"], row["kind"], (row["theirs"] or row["ours"])["amount"]) for row in rows)


async def held(ledger):
    rows = (await ledger.read("/v1/balances"))["data"]
    return {row["currency"]: row["balance"] for row in rows if row["account"] == "provider:stripe" and row["balance"]}
