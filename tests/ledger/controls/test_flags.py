import asyncio
from datetime import datetime
from random import Random
from zoneinfo import ZoneInfo

import pytest

from api.workflows.status import check_deploy
from ledger.controls.flags import change_flag
from ledger.controls.freeze import frozen_until
from ledger.controls.requests import FlagChange
from ledger.controls.rules import Controls, evolve_controls
from ledger.domain.refusals import Code, Refusal
from ledger.service.requests import parse
from projections.charges.flags import Trip, compare

FLAG = "provider_timeout"
PATH = f"/v1/flags/{FLAG}"
ZONE = ZoneInfo("Europe/London")
WEEKEND = "Fri 14:00-Mon 08:00"
ALWAYS = "Mon 00:00-Mon 00:00"
CHANGE = {"value": 0.01, "percent": 25, "reason": "Fail faster"}


def at(text):
    return text and datetime.fromisoformat(text).replace(tzinfo=ZONE)


def after(*changes):
    controls = Controls()
    for hour, (value, percent) in enumerate(changes):
        event = change_flag(FLAG, controls.flags.get(FLAG), value, percent, "why", None, False)
        controls = evolve_controls(controls, event, "operator", at(f"2026-12-15 {hour:02}:00"))
    return controls


@pytest.mark.parametrize(
    ("freeze", "now", "until"),
    [
        (WEEKEND, "2026-12-18 13:59:59", None),
        (WEEKEND, "2026-12-18 14:00", "2026-12-21 08:00"),
        (WEEKEND, "2026-12-21 07:59:59", "2026-12-21 08:00"),
        (WEEKEND, "2026-12-21 08:00", None),
        (WEEKEND, "2026-10-24 12:00", "2026-10-26 08:00"),  # the clocks go back in between
        (f"{WEEKEND}, Thursday 18:00-Friday 15:00", "2026-12-17 20:00", "2026-12-21 08:00"),
        ("", "2026-12-19 12:00", None),
    ],
)
def test_the_freeze_ends_by_the_local_clock(freeze, now, until):
    assert frozen_until(freeze, at(now)) == at(until)


@pytest.mark.parametrize(
    ("value", "percent", "raises"),
    [(None, 11, True), (4, 5, True), (None, 10, False), ("5.0", 3, False), (None, 0, False), (4, 0, False)],
)
def test_the_freeze_refuses_only_what_gives_someone_a_new_value(value, percent, raises):
    change = (FLAG, after((5, 10)).flags[FLAG], value, percent, "why", at("2026-12-21 08:00"))

    assert change_flag(*change, override_freeze=True).freeze_overridden == raises
    if raises:
        with pytest.raises(Refusal, match="Monday 08:00") as refusal:
            change_flag(*change, override_freeze=False)
        assert refusal.value.code is Code.CHANGE_FREEZE
    else:
        assert change_flag(*change, override_freeze=False).percent == percent


def test_raising_a_flag_keeps_every_reference_that_was_in():
    references = [f"order-{n}" for n in range(4000)]
    off, few, more, everyone = (
        {r for r in references if c.flags_for(r)} for c in map(after, [(5, 0), (5, 5), (5, 50), (5, 100)])
    )

    assert set() == off < few < more < everyone == set(references)
    assert 160 < len(few) < 240


def test_traffic_is_compared_over_the_latest_spell_of_one_value():
    def hours(*changes):
        flag = after(*changes).flags[FLAG]
        return tuple(moment and moment.hour for moment in (flag.trial_began, flag.trial_ended))

    assert hours((5, 0)) == (None, None)
    assert hours((5, 0), (5, 5), (5, 50)) == (1, None)
    assert hours((5, 5), (None, 0), (None, 0)) == (0, 1)
    assert hours((5, 5), (None, 0), (None, 5)) == hours((5, 5), (5, 9), (2, 9)) == (2, None)


def test_harm_shows_at_five_percent_and_luck_does_not():
    rng = Random(1)

    def trips(count, unanswered=0.01, failed=0.05, slowness=1):
        return [
            Trip(rng.random() < unanswered, rng.random() < failed, slowness * rng.lognormvariate(-1, 0.3))
            for _ in range(count)
        ]

    assert {compare(trips(50), trips(950)).verdict for _ in range(30)} == {"no_worse"}
    assert compare(trips(50, unanswered=0.25), trips(950)).worse_in == ["unanswered"]
    assert compare(trips(50, failed=0.4), trips(950)).worse_in == ["failed"]
    assert compare(trips(50, slowness=2), trips(950)).worse_in == ["latency"]
    assert [compare(trips(a), trips(b)).verdict for a, b in ((5, 95), (100, 0), (0, 0))] == ["too_few"] * 3


@pytest.mark.parametrize(
    "bad", [{"value": "soon"}, {"value": "nan"}, {"value": 0}, {"value": True}, {"value": None}, {"percent": 101}]
)
def test_a_change_that_makes_no_sense_is_refused(bad):
    def turn():
        change = parse(FlagChange, CHANGE | bad)
        change_flag(FLAG, None, change.value, change.percent, change.reason, None, False)

    with pytest.raises(Refusal) as refusal:
        turn()
    assert refusal.value.code is Code.INVALID_REQUEST


def test_an_unknown_flag_is_refused_with_the_names_that_there_are():
    with pytest.raises(Refusal, match=FLAG) as refusal:
        change_flag("timeout", None, 5, 25, "why", None, False)
    assert refusal.value.code is Code.NOT_FOUND


@pytest.mark.settings(freeze=ALWAYS)
async def test_a_freeze_stops_deploys_and_leaves_a_flag_off(ledger):
    assert (await ledger.command(PATH, CHANGE)).json()["code"] == "change_freeze"

    (off,) = (await ledger.read("/v1/flags"))["data"]
    assert (off["percent"], off["comparison"]) == (0, None)
    assert "frozen" in (await check_deploy(ledger.services)).reasons[0]


@pytest.mark.settings(freeze=ALWAYS)
async def test_a_harmful_timeout_is_seen_on_its_charges_and_can_be_lowered_in_a_freeze(ledger, provider):
    await ledger.do(PATH, CHANGE | {"override_freeze": True})
    provider.latency_seconds = 0.1
    charges = await asyncio.gather(*(ledger.charge(f"order-{n}") for n in range(40)))
    await ledger.do(PATH, {"percent": 0, "reason": "It hurts"})
    later = await ledger.charge("later")

    flagged = [charge for charge in charges if charge["flags"] == {FLAG: "0.01"}]
    comparison = (await ledger.read("/v1/flags"))["data"][0]["comparison"]
    assert (comparison["verdict"], comparison["worse_in"][0]) == ("worse", "unanswered")
    assert comparison["flagged"]["charges"] == comparison["flagged"]["unanswered"] == len(flagged) > 0
    assert (comparison["rest"]["charges"], comparison["rest"]["unanswered"]) == (40 - len(flagged), 0)
    assert comparison["rest"]["median_ms"] is not None
    assert later["flags"] == {}
    assert list(provider.times_charged().values()) == [1] * 41
    log = (await ledger.read("/v1/events", limit=1000))["data"]
    assert [event["data"]["freeze_overridden"] for event in log if event["type"] == "FlagSet"] == [True, False]
