import asyncio

import pytest

from api.settings import Settings
from api.workflows import backups
from ledger.payments.requests import NewRefund
from ledger.service.runner import Caller
from tests.api.workflows.test_erasure import import_export
from tests.ledger.restores.steps import caught_up
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.postgres import sql

OLD_CHARGE = """id,Created date (UTC),Amount,Currency,Status,Customer ID,Customer Email
ch_1,2025-03-02 10:00:00,20.00,zar,Paid,cus_42,anns.old.address@example.com
"""


@pytest.fixture
def embedded(settings, folder):
    return settings | {"database_url": None, "data_dir": folder}


async def replace(embedded, file):
    settings = Settings(_env_file=None, **embedded)
    return await asyncio.to_thread(backups.restore, settings, file, Caller("operator-1"), True, lambda *_: None)


async def test_what_was_taken_back_after_the_backup_stays_so(embedded, provider, tmp_path):
    async with running_ledger(embedded) as ledger:
        keys, endpoints = ledger.services.keys, ledger.services.endpoints
        paid = await ledger.charge("paid", email="ann@example.com", provider_customer="cus_42")
        await ledger.do("/v1/processing/pause", {"scope": "all", "reason": "Keep some waiting"})
        unwanted, wanted = [await ledger.do("/v1/charges", order(name)) for name in ("unwanted", "wanted")]
        await ledger.do(f"/v1/charges/{paid['id']}/refunds", {"amount": 100})
        _, secret = await keys.create("operator-1", "leaver", "support", refund_limits={"ZAR": 0})
        unapproved = await ledger.services.payments.refund(Caller("leaver"), paid["id"], NewRefund(amount=200))
        assert unapproved.view.status == "needs_review"
        endpoint = await endpoints.add("operator-1", "https://127.0.0.1/hook", "https://127.0.0.1", ["BooksClosed"])
        renewed = await endpoints.add("operator-1", "https://127.0.0.1/kept", "https://127.0.0.1", ["BooksClosed"])
        made = backups.back_up(Settings(_env_file=None, **embedded), tmp_path)

        await keys.revoke("operator-1", "leaver")
        await endpoints.remove("operator-1", endpoint.id)
        renewed = await endpoints.set_secret("operator-1", renewed.id, None, None)
        for whom in ({"customer": "c-42"}, {"email": "never-seen@example.com"}):
            await ledger.do("/v1/erasures", whom | {"reason": "Asked"})
        await ledger.do(f"/v1/charges/{unwanted['id']}/cancel")
        always = {"from": "2020-01-01T00:00:00Z", "to": "2100-01-01T00:00:00Z"}
        await ledger.do("/v1/processing/cancel-pending", always | {"scope": "refunds", "reason": "A mistake"})

    restored = await replace(embedded, made.file)
    counts = {"revocations": 1, "erasures": 2, "removed_endpoints": 1, "renewed_secrets": 1, "cancellations": 3}
    assert dict(restored.carried_over) == counts
    async with running_ledger(embedded) as ledger:
        await caught_up(ledger)
        await ledger.do("/v1/processing/resume")
        await ledger.settled(wanted["id"])
        await ledger.charge("later", email="never-seen@example.com")
        assert await ledger.services.keys.authenticate(secret) is None
        assert [(each.id, each.secret) for each in await ledger.services.endpoints.live()] == [
            (renewed.id, renewed.secret)
        ]
        await import_export(ledger, OLD_CHARGE)
        assert sql(ledger.services.database.conninfo, "SELECT email FROM payers") == [(None,), (None,)]
    assert provider.kept() == {"paid": 4999, "wanted": 4999, "later": 4999}

    (embedded["data_dir"] / "postgres" / "global" / "pg_control").write_bytes(b"damaged")
    restored = await replace(embedded, made.file)
    assert restored.carried_over is None and "could not be read" in restored.not_carried_over
