import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import text

from api.workflows.reconcile import ReconciliationRun, reconcile
from ledger.controls.commands import record_pause
from ledger.controls.requests import PauseRequest
from ledger.service.runner import Caller
from projections.engine.definition import SCHEMA
from projections.engine.rebuild import rebuild
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.repository import ROOT
from tests.support.waiting import eventually

RULES = (ROOT / "deploy" / "alerts.yml").read_text()
PAGE = (ROOT / "docs" / "operating/monitoring.md").read_text()
CONFIRM = "POST /v1/payment_intents/{id}/confirm"


class Scrape:
    def __init__(self, page):
        self.families = list(text_string_to_metric_families(page))
        self.samples = [sample for family in self.families for sample in family.samples]

    def __call__(self, name, **labels):
        found = [s.value for s in self.samples if s.name == f"onceledger_{name}" and labels.items() <= s.labels.items()]
        return sum(found) if found else None


async def scrape(client, until=bool):
    async def look():
        response = await client.get("/metrics")
        assert response.headers["content-type"].startswith("text/plain; version=0.0.4"), response.text
        return until(found := Scrape(response.text)) and found

    return await eventually(look)


async def test_any_instance_reports_what_every_process_counted_even_one_that_has_gone(serve, provider):
    whole, second_api = await serve(), await serve(only="api")
    provider.upset("POST .*/confirm", status=503)
    await whole.client.charge("order-1")
    await whole.client.charge("order-2", payment_method="pm_card_chargeDeclined")
    await whole.client.do("/v1/charges", order("order-1"), key="press-1")
    for instance in (whole, whole, second_api):
        assert (await instance.client.command("/v1/charges", order("order-3"), key="press-1")).status_code == 422
    assert await whole.stop() == 0

    found = await scrape(second_api.client, lambda found: found("idempotency_keys_reused_total") >= 3)

    assert found("idempotency_keys_reused_total") == 3
    for result in ("200", "402", "503"):
        assert found("provider_call_seconds_count", endpoint=CONFIRM, result=result) == 1
        assert found("provider_call_seconds_bucket", endpoint=CONFIRM, result=result, le="+Inf") == 1
    account_reads = found("provider_call_seconds_count", endpoint="GET /v1/account")
    assert found("provider_call_seconds_count") - account_reads == len(provider.calls) + 1


async def test_the_gauges_show_each_trouble(ledger, provider, subtests):
    await reconcile(ledger.services, ReconciliationRun("operator-1"))
    calm = await scrape(ledger)
    troubles = ("unsettled_charges", "unknown_outcomes", "charges_in_review", "duplicate_charges", "paused", "alarm")
    assert {name: calm(name) for name in troubles} == dict.fromkeys(troubles, 0)
    assert (calm("reconciliation_differences"), calm("reconciliation_failed")) == (0, 0)
    assert calm("idempotency_keys_reused_total") is not None

    failed = await ledger.charge(payment_method="pm_card_chargeDeclined")
    await ledger.charge()
    provider.play("succeed_late", failed["provider_payment_id"])
    await ledger.take_webhooks(provider)
    outage = provider.upset("POST .*/confirm", times=float("inf"), status=503)
    await ledger.do("/v1/charges", order("in-doubt", amount=100))
    await eventually(lambda: outage.met)
    await record_pause(ledger.services.log, Caller("operator-1"), PauseRequest(scope="charges", reason="Outage"))
    await ledger.do("/v1/charges", order("held-back", amount=200))
    endpoint = await ledger.services.endpoints.add("operator-1", provider.url, provider.url, every=True)

    def has_caught_up(found):
        names = ("unknown_outcomes", "charges_in_review", "webhook_failing", "provider_call_seconds_count")
        return all(map(found, names)) and found("unsettled_charges") == 2

    found = await scrape(ledger, has_caught_up)
    assert (found("unknown_outcomes"), found("charges_in_review")) == (1, 1)
    assert found("oldest_unsettled_seconds") > 0 < found("oldest_unknown_seconds")
    assert (found("duplicate_charges", confidence="certain"), found("duplicate_charges")) == (1, 1)
    assert (found("paused", scope="charges"), found("paused", scope="refunds")) == (1, 0)
    assert found("work_overdue_seconds", lane="charges") is None
    assert found("webhook_failing", endpoint_id=endpoint.id) == 1

    with subtests.test("the metrics need a key whose role may read them"):
        _, app_key = await ledger.services.keys.create("operator-1", "shop", "app")
        for key, status in (("wrong", 401), (app_key, 403)):
            assert (await ledger.get("/metrics", headers={"Authorization": f"Bearer {key}"})).status_code == status

    with subtests.test("the alerts name only real metrics and labels"):
        served = {sample.name for sample in found.samples}
        assert set(re.findall(r"onceledger_\w+", RULES)) <= served
        for name, label in re.findall(r"(onceledger_\w+)\{(\w+)", RULES):
            assert any(sample.name == name and label in sample.labels for sample in found.samples), (name, label)

    with subtests.test("the page lists every metric"):
        listed = {
            f"onceledger_{name}" for name in re.findall(r"`([a-z_]+)[`{]", PAGE.split("## Metrics")[1].split("##")[0])
        }
        assert {family.name + "_total" * (family.type == "counter") for family in found.families} <= listed


async def test_a_missing_worker_and_projector_show_and_unbuilt_reports_are_not_shown_as_zero(settings):
    async with running_ledger(settings, roles=()) as ledger:
        await ledger.services.database.run(text(f"DROP SCHEMA {SCHEMA} CASCADE"))
        unbuilt = await scrape(ledger)
        await rebuild(ledger.services.store)
        await ledger.do("/v1/charges", order())
        behind = await scrape(ledger)

    assert (unbuilt("unknown_outcomes"), unbuilt("projection_lag_events")) == (None, unbuilt("log_position"))
    assert (behind("unknown_outcomes"), behind("projection_lag_events")) == (0, 1)
    assert behind("projection_lag_seconds") > 0 < behind("work_overdue_seconds", lane="charges")
    assert behind("work_overdue_seconds", lane="refunds") == 0


def test_the_page_says_what_to_do_for_each_alert():
    assert re.findall(r"^### (\w+)", PAGE, re.MULTILINE) == re.findall(r"- alert: (\w+)", RULES)


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, which Debian's prometheus package has")
def test_prometheus_raises_each_alert_for_its_trouble_and_none_for_a_healthy_ledger():
    command = ["promtool", "test", "rules", Path(__file__).with_name("alerts_test.yml")]
    finished = subprocess.run(command, capture_output=True, text=True)

    assert finished.returncode == 0, finished.stdout + finished.stderr
