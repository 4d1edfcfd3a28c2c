import re
from datetime import UTC, datetime, timedelta

import pytest

from api.console.pages.log import _ACTIONS
from api.workflows.backups import _PAUSE
from api.workflows.reconcile import ReconciliationRun, reconcile, reconcile_on_schedule
from ledger.access import keys
from ledger.controls.commands import record_pause, record_resume
from ledger.controls.requests import PauseRequest, ResumeRequest
from ledger.domain.events.base import EVENT_CLASSES
from ledger.domain.events.charges import ChargeRequested
from ledger.domain.observe.export_rows import ExportedCharge
from ledger.domain.values import Digests, Terms
from ledger.payments.importing import import_charges
from ledger.service.runner import Caller
from ledger.store.records import Append, Write
from projections.event_index.actions import ASKED_FOR, BY_RECONCILING, IN_BULK, ONLY_BY_PEOPLE
from tests.api.console.support import Document, key_for, pay_elsewhere
from tests.support.client import Client
from tests.support.dashboard import Dashboard
from tests.support.running import reconciled

TOLD_BY_A_FIELD = {"ReviewResolved", "ProcessingPaused", "ApiKeyCreated"}
BY_IMPORTING = {"RefundedTotalImported", "DisputeRecorded"}
# The service's own doing, the provider's news, or part of an action that another event stands for.
NO_ACTIONS = """
    LedgerOpened ModeChosen ProviderAccountRecorded RestoreDetected AlarmRaised AlarmCleared ReviewOpened
    ChargeStarted ChargeActionRequired ChargeProcessing ChargeAuthorized ChargeSucceeded ChargeAdjusted ChargeDeclined
    ChargeFailed CancelRefused ProviderCallUnanswered ProviderKeyRenewed ChargeRefreshed WatchEnded ChargeIdentified
    ChargeMerged ChargeKept ChargeReleased RefundStarted RefundResent RefundFound RefundAccepted RefundDelayed
    ChargeRefunded RefundTraced RefundFailed RefundReclassified RefundsCounted OpeningBalanceAdjusted CustomerErased
    CleanupItemsListed CleanupAdvanced CleanupFinished ApologyStarted ApologySent ApologyAbandoned ApologiesDelayed
    SessionOpened ChargeTermsChanged CallForwarded CardIdentified
"""


async def rows(auditor, **query):
    """Oldest first, without the raw event and the time."""
    html = (await auditor.get("/console/log", params={"people": 1, **query})).text
    found = re.findall(r"<tr>(.*?)</tr>", html.partition("<tbody>")[2], re.DOTALL)
    cells = (re.sub(r"</summary>.*</details>|<time.*?</time>", "", row, flags=re.DOTALL) for row in found)
    return [Document(row).text for row in cells][::-1]


async def test_people_are_told_from_programs_whatever_their_names(ledger, visitor, monkeypatch):
    monkeypatch.setattr(keys, "check_key_name", lambda name: None)  # 0.1.0 took any name, and its keys still work
    auditor, url = await visitor("auditor-1", "auditor"), ledger.base_url
    key, secret = await ledger.services.keys.create("onceledger", "pat", "app")
    async with Client(url, secret) as shop:
        charge = await shop.charge()
        await shop.refund(charge["id"], amount=100)
    await record_pause(ledger.services.log, Caller("pat"), PauseRequest(scope="charges", reason="Deploy"))
    await record_resume(ledger.services.log, Caller("onceledger"), ResumeRequest(reason="Done"))
    await ledger.services.keys.revoke("admin", key.id)
    for name in ("cleanup", "pat"):
        async with Client(url, await key_for(ledger, name, "support")) as agent:
            await agent.refund(charge["id"], amount=250, reason="requested_by_customer", note="Arrived late")

    refunds = [f"Asked to refund ZAR 2.50 Requested by customer: Arrived late order-1 {n}" for n in ("cleanup", "pat")]
    assert await rows(auditor) == [
        "Made a key auditor-1 admin",
        "Made a key pat onceledger",
        "Paused Deploy charges pat",
        "Resumed Done charges onceledger",
        "Revoked a key admin",
        "Made a key cleanup admin",
        refunds[0],
        "Made a key pat admin",
        refunds[1],
    ]
    assert await rows(auditor, about="order-1") == refunds
    assert await rows(auditor, actor="pat", type="RefundRequested") == refunds[1:]


async def test_what_a_shop_sends_through_the_guard_is_no_persons_action(ledger, visitor):
    auditor = await visitor("auditor-1", "auditor")
    await ledger.services.keys.create("admin", "old-shop", "guard")
    terms = Terms(amount=500, currency="USD")
    requested = ChargeRequested(charge_id="chg_1", reference="order-1", attempt=1, terms=terms, guard=Digests())
    await ledger.services.store.append(
        Append([Write("payment:order-1", 0, [requested])], "old-shop", datetime.now(UTC))
    )

    assert await rows(auditor) == ["Made a key auditor-1 admin", "Made a key old-shop admin"]


async def test_a_capture_has_its_amount_and_reason(ledger, visitor):
    admin, hold = await visitor("lead", "admin"), await ledger.charge(capture=False)
    await admin.act(f"/console/charges/{hold['id']}/capture", amount="30", reason="One item was out of stock")

    assert await rows(admin, actor="lead") == ["Captured ZAR 30.00 One item was out of stock order-1 lead"]


async def test_the_pause_that_a_restore_makes_is_listed_as_a_restore(ledger, visitor):
    await record_pause(ledger.services.log, Caller("pat"), _PAUSE)

    (row,) = await rows(await visitor("auditor-1", "auditor"), actor="pat")
    assert row.startswith("Restored a backup")


async def test_an_import_is_one_row(ledger, visitor):
    auditor, then = await visitor("auditor-1", "auditor"), datetime.now(UTC) - timedelta(days=9)
    export = [ExportedCharge(f"ch_{n}", then, 1000, "USD" if n % 3 else "JPY", refunded=n % 2) for n in range(300)]
    for part in (export[:100], export[100:]):
        await import_charges(ledger.services.log, "engineer", part)

    whole = ["Imported an export ¥100,000$2,000.00 300 payments engineer"]
    assert await rows(auditor, actor="engineer") == await rows(auditor, about="ch_200") == whole


async def test_cleanups_and_the_providers_entries_are_found_by_id(ledger, provider, visitor):
    auditor = await visitor("auditor-1", "auditor")
    await pay_elsewhere(ledger, provider, "order-7", "order-7")
    await reconciled(ledger, adopt=True)
    plan = await ledger.do("/v1/cleanups", {"notify": False})
    await ledger.do(f"/v1/cleanups/{plan['id']}/apply", {"reason": "Checked"})
    assert (await ledger.post(f"/v1/cleanups/{plan['id']}/apply", headers={"Idempotency-Key": "no-body"})).is_success

    assert await rows(auditor, about=plan["id"]) == [
        f"Planned a cleanup ZAR 19.99 {plan['id']} admin",
        f"Applied a cleanup ZAR 19.99 Checked {plan['id']} admin",
    ]
    assert "Cleanup of 1 charge" in (await auditor.open("/console/charges", q=plan["id"])).text
    entry = provider.all("balance_transaction")[0]["id"]
    assert "BalanceEntryRecorded" in (await auditor.open("/console/charges", q=entry)).text.partition("Position")[2]


def test_every_kind_of_event_is_placed_and_every_action_has_its_words():
    actions = ASKED_FOR | ONLY_BY_PEOPLE | TOLD_BY_A_FIELD
    stored = {name for (name, _), kind in EVENT_CLASSES.items() if kind.__module__.startswith("ledger.")}

    assert sorted([*actions, *BY_RECONCILING, *BY_IMPORTING, *NO_ACTIONS.split()]) == sorted(stored)
    assert _ACTIONS.keys() == actions | {*IN_BULK, "Restore"}


@pytest.mark.parametrize("name", ["reconciler", "processor"])
async def test_a_person_with_the_services_name_is_seen_to_reconcile_and_the_schedule_is_not(
    ledger, provider, visitor, name
):
    auditor, dashboard = await visitor("auditor-1", "auditor"), Dashboard(provider)
    dashboard.charge(1000)
    assert [result.adopted async for result in reconcile_on_schedule(ledger.services)][-1]
    dashboard.charge(2000, capture_method="manual")
    await reconcile(ledger.services, ReconciliationRun(name, adopt=True))

    listed = await rows(auditor, type="Reconciliation")
    assert [row.endswith(f" {name} (person)") and "ZAR 20.00" in row for row in listed] == [True]


async def test_an_import_that_only_adds_a_dispute_is_listed(ledger, visitor):
    auditor, row = await visitor("auditor-1", "auditor"), ExportedCharge("ch_1", datetime.now(UTC), 1000, "USD")
    await import_charges(ledger.services.log, "engineer", [row])
    await import_charges(ledger.services.log, "pat", [row._replace(disputed=1000, dispute_status="lost")])

    assert [text.startswith("Imported an export") for text in await rows(auditor, actor="pat")] == [True]
