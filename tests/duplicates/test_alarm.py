import asyncio
from datetime import timedelta

import pytest
from structlog.testing import CapturingLogger

from api.services import open_services
from api.settings import Settings
from ledger.domain.alarms import ALARMS_STREAM, AlarmRules
from ledger.service.alarms import read_alarms
from ledger.service.importing import import_charges
from ledger.service.log import Log, utc_now
from projections.duplicates.watch import watch
from projections.rebuild import rebuild
from tests.duplicates.exports import pay_elsewhere, row
from tests.support.client import order
from tests.support.waiting import eventually

RULES = AlarmRules({"duplicates": 3, "repeats": 3})


async def history(services):
    events = (recorded.decode() for recorded in await services.store.read_stream(ALARMS_STREAM))
    return [(event.kind, getattr(event, "cause", "raised")) for event in events]


@pytest.mark.settings(adopt=True, alarm_duplicates=3)
async def test_a_burst_made_by_other_code_and_heard_by_webhook_raises_the_alarm(ledger, provider):
    for number in (1, 1, 2, 2, 3, 3):
        pay_elsewhere(provider, f"order-{number}", customer=f"cus_{number}")

    await ledger.take_webhooks(provider)

    (alarm,) = await eventually(lambda: read_alarms(ledger.services.store))
    groups = (await ledger.read("/v1/duplicates"))["data"]
    assert (alarm.kind, alarm.count, alarm.paused) == ("duplicates", 3, False)
    assert set(alarm.charges) == {group["duplicates"][0]["id"] for group in groups}
    assert not (await ledger.read("/v1/processing"))["paused"]
    assert [shown["message"] for shown in (await ledger.read("/v1/status"))["alarms"]] == [alarm.message]


@pytest.mark.settings(alarm_repeats=3, alarm_pauses=True)
async def test_a_charge_loop_is_paused_and_paused_again_if_it_outlives_the_resume(ledger, provider):
    for number in range(3):
        await ledger.charge(f"order-{number}")
    paused = await ledger.until("/v1/processing", lambda processing: processing["paused"])
    assert [(pause["scope"], pause["reason"][:6]) for pause in paused["pauses"]] == [("charges", "Alarm:")]

    await ledger.do("/v1/processing/resume")
    await eventually(lambda: _is_quiet(ledger))
    for number in range(3, 6):
        await ledger.do("/v1/charges", order(f"order-{number}"))

    await ledger.until("/v1/processing", lambda processing: processing["paused"])
    assert await history(ledger.services) == [("repeats", "raised"), ("repeats", "resumed"), ("repeats", "raised")]


async def _is_quiet(ledger):
    return not await read_alarms(ledger.services.store)


async def test_it_is_raised_once_by_many_and_by_recent_charges_only_and_clears_with_time(settings, monkeypatch):
    async def look(minutes_on=0, watchers=1):
        log = Log(services.store, services.log.ledger_id, lambda: utc_now() + timedelta(minutes=minutes_on))
        await asyncio.gather(*(watch(log, services.reader, RULES) for _ in range(watchers)))
        return await history(services)

    async def add(*rows):
        await import_charges(services.log, "operator-1", rows)

    async with open_services(Settings(_env_file=None, **settings)) as services:
        now = utc_now()
        await add(*(row(f"old{n}", -700 - n, start=now, reference="old") for n in range(9)))
        await add(*(row(f"far{n}", 7200 + n, start=now, reference="far") for n in range(9)))
        await add(*(row(f"new{n}", -n, 100, start=now, reference="new") for n in range(3)))
        assert await look() == []

        await add(row("again", start=now, reference="old"))
        logger = CapturingLogger()
        monkeypatch.setattr("ledger.service.alarms.logger", logger)
        assert await look(watchers=4) == [("duplicates", "raised")]
        assert [(call.method_name, call.args) for call in logger.calls] == [("error", ("alarm_raised",))]

        await rebuild(services.store)
        assert await look(minutes_on=5) == [("duplicates", "raised")]
        assert await look(minutes_on=11) == await look() == [("duplicates", "raised"), ("duplicates", "subsided")]
