import re
from datetime import timedelta

import pytest

from api.monitoring.totals import publish_counts
from ledger.guard.report import read_report
from ledger.service.runner import utc_now
from tests.api.console.support import Visitor, key_for
from tests.api.guard.old_code import attempts, made, old_code
from tests.support.waiting import eventually


async def report_of(ledger, calls):
    async def look():
        report = await read_report(ledger.services.database, utc_now() - timedelta(days=1))
        return report.calls == calls and report

    return await eventually(look)


@pytest.mark.parametrize(
    "charged",
    [
        pytest.param(1, marks=pytest.mark.settings(guard="enforce")),
        pytest.param(4, marks=pytest.mark.settings(guard="watch")),
    ],
)
async def test_watch_reports_what_enforce_stops_and_stops_nothing(ledger, provider, charged):
    async with old_code(ledger) as shop:
        paid = made(await shop.pay())
        await report_of(ledger, 1)
        for count, more in enumerate(({}, {"amount": 6000}), 2):
            await shop.pay(more=more)
            await report_of(ledger, count)
        await shop.pay(order=None)
        for name in ("first", "second"):
            await shop.get(f"/v1/customers/{name}")
            await shop.intent({"metadata[attempt]": name}, order="order-2")
            await shop.give_back(paid)
            report = await report_of(ledger, count := count + (4 if name == "first" else 3))

    assert provider.times_charged().total() == charged
    assert len(await attempts(ledger)) == min(charged, 3)
    paid_ids = (intent["id"] for intent in provider.all("payment_intent") if intent["amount_received"])
    assert all([await ledger.services.store.owner(paid_id) for paid_id in paid_ids])
    assert (report.without_reference, report.stopped, report.honest) == (1, 3, 1)
    assert {(stop.outcome, *stop.differs, stop.looks_honest) for stop in report.stops} == {
        ("repeat", False),
        ("reference_in_use", "amount", True),
        ("refund_repeated", False),
    }
    assert [parameter.name for parameter in report.varying] == ["metadata[attempt]"]
    assert [(row.route, row.calls) for row in report.routes if "GET" in row.route] == [("GET /v1/customers/{id}", 2)]


@pytest.mark.settings(guard="enforce")
async def test_the_command_the_console_and_the_metrics_show_a_stopped_call(ledger, cli):
    async with old_code(ledger) as shop:
        for amount in (4999, 6000):
            await shop.pay(order="<b>order</b>", amount=amount)
    await report_of(ledger, 2)

    printed = await cli("guard", "report")
    async with Visitor(ledger) as console:
        await console.sign_in(await key_for(ledger, "agent-1", "support"))
        page = await console.get("/console/guard")

    assert "<b>order</b>" in printed.out
    assert "1 look honest" in printed.out
    assert "&lt;b&gt;order&lt;/b&gt;" in page.text
    await publish_counts(ledger.services.database)
    counted = re.search(
        r'calls_total{mode="enforce",outcome="reference_in_use"} (\S+)', (await ledger.get("/metrics")).text
    )
    assert float(counted[1]) >= 1
