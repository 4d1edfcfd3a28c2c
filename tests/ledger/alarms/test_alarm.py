import asyncio
from datetime import timedelta

import pytest
from structlog.testing import CapturingLogger

from api.settings import Settings
from api.wiring import open_services
from api.workflows.alarm import watch
from ledger.alarms.rules import ALARMS_STREAM, AlarmRules
from ledger.payments.importing import import_charges
from ledger.payments.repository import PaymentRepository
from ledger.service.runner import utc_now
from projections.engine.rebuild import rebuild
from tests.support.client import order
from tests.support.damage import bring_in, charged
from tests.support.exports import pay_elsewhere, row
from tests.support.in_process import running_ledger
from tests.support.running import standing_alarms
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

    (alarm,) = await eventually(lambda: standing_alarms(ledger.services))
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
    return not await standing_alarms(ledger.services)


async def test_it_is_raised_once_by_many_and_by_recent_charges_only_and_clears_with_time(settings, monkeypatch):
    async def look(minutes_on=0, watchers=1):
        log = PaymentRepository(
            services.store, services.log.ledger_id, lambda: utc_now() + timedelta(minutes=minutes_on)
        )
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
        monkeypatch.setattr("ledger.alarms.commands.logger", logger)
        assert await look(watchers=4) == [("duplicates", "raised")]
        assert [(call.method_name, call.args) for call in logger.calls] == [("error", ("alarm_raised",))]

        await rebuild(services.store)
        assert await look(minutes_on=5) == [("duplicates", "raised")]
        assert await look(minutes_on=11) == await look() == [("duplicates", "raised"), ("duplicates", "subsided")]


@pytest.mark.settings(alarm_duplicates=3)
async def test_the_alarm_shows_what_it_counts_now_and_since_when(ledger):
    async def burst(names):
        now = utc_now()
        await bring_in(
            ledger.services,
            (
                row(f"{n}{twin}", -twin, start=now, reference=f"o{n}", provider_customer=f"c{n}")
                for n in names
                for twin in (1, 2)
            ),
        )
        counts = [names.stop]
        return (await ledger.until("/v1/status", lambda now: [each["count"] for each in now["alarms"]] == counts))[
            "alarms"
        ]

    (first,), (later,) = await burst(range(5)), await burst(range(5, 35))

    assert later["first_count"] == first["first_count"] <= 5
    assert later["message"] == "A burst of duplicate charges: 35 within 10 minutes."
    assert later["raised_at"] == first["raised_at"] < later["counted_at"]


@pytest.mark.settings(alarm_duplicates=3)
async def test_stopping_a_cleanup_that_refunded_nothing_raises_the_alarm_again(ledger, provider):
    rows = [each for n in range(3) for each in charged(provider, f"order-{n}")]
    await bring_in(ledger.services, (each._replace(created_at=utc_now()) for each in rows))
    await eventually(lambda: standing_alarms(ledger.services))
    await ledger.do("/v1/processing/pause", {"scope": "all", "reason": "Double charges"})
    plan = await ledger.do("/v1/cleanups", {"notify": False})
    await ledger.do(f"/v1/cleanups/{plan['id']}/apply")
    await eventually(lambda: _is_quiet(ledger))

    await ledger.do(f"/v1/cleanups/{plan['id']}/cancel")

    (alarm,) = await eventually(lambda: standing_alarms(ledger.services))
    assert (alarm.count, provider.all("refund")) == (3, [])


def twice(payers, at, name="", **second):
    """Each payer is charged twice, seconds apart, under two references."""
    for n in payers:
        own = {"start": at, "provider_customer": f"cus_{name}{n}", "description": "Shoes"}
        yield row(f"{name}{n}a", -5, reference=f"{name}{n}a", **own)
        yield row(f"{name}{n}b", **own | {"reference": f"{name}{n}b"} | second)


def once(payers, at, name):
    return (row(f"{name}{n}", start=at, reference=f"{name}{n}", provider_customer=f"cus_{name}{n}") for n in payers)


@pytest.fixture
async def look(settings):
    """Imports rows, looks `minutes_on` from now, and gives the counts of the alarms that then stand."""
    async with open_services(Settings(_env_file=None, **settings)) as services:

        async def look(*rows, minutes_on=0, pausing=()):
            await bring_in(services, *rows)
            log = PaymentRepository(
                services.store, services.log.ledger_id, lambda: utc_now() + timedelta(minutes=minutes_on)
            )
            await watch(log, services.reader, AlarmRules({"look_alikes": 10}, pausing))
            return {alarm.kind: alarm.count for alarm in await standing_alarms(services)}

        yield look


async def test_look_alikes_are_counted_by_payer_and_a_long_incident_does_not_become_the_usual(look):
    now = utc_now()
    one_loop = (row(f"loop{n}", -n, start=now, reference=f"loop{n}", provider_customer="looped") for n in range(30))
    others = twice(range(20), now, "hat", description="Hat"), twice(range(20), now, "dear", amount=5000)
    assert await look(one_loop, *others, twice(range(8), now)) == {}
    assert await look(twice([8], now)) == {"look_alikes": 10}
    assert await look(twice(range(9, 39), now)) == {"look_alikes": 40}

    assert await look(twice(range(20), now + timedelta(minutes=15), "on"), minutes_on=15) == {"look_alikes": 20}
    assert await look(minutes_on=30) == {}
    assert await look(twice(range(12), now + timedelta(minutes=40), "back"), minutes_on=40) == {"look_alikes": 12}


async def test_a_shop_whose_customers_often_buy_twice_is_alarmed_only_well_above_its_share(look):
    now = utc_now()
    yesterday = now - timedelta(days=1)
    history = twice(range(20), yesterday, "old"), once(range(360), yesterday, "single")
    assert await look(*history, twice(range(14), now), once(range(200), now, "new")) == {}
    assert await look(twice(range(14, 60), now)) == {"look_alikes": 60}


@pytest.mark.parametrize("asked", ["alarm_pauses", "alarm_look_alikes_pauses"])
async def test_look_alikes_pause_charging_only_if_separately_asked(settings, asked):
    async with running_ledger(settings | {"alarm_look_alikes": 10, asked: True}) as ledger:
        await bring_in(ledger.services, twice(range(10), utc_now()))
        await eventually(lambda: standing_alarms(ledger.services))
        assert (await ledger.read("/v1/processing"))["paused"] == (asked == "alarm_look_alikes_pauses")
        assert 'onceledger_alarm_size{kind="look_alikes"} 10' in (await ledger.get("/metrics")).text
