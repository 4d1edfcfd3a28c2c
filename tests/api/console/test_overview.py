"""Is it still happening?"""

from datetime import datetime, timedelta

from ledger.service.runner import utc_now
from projections.duplicates import trend
from tests.support.damage import bring_in
from tests.support.exports import row


def one_every_three_minutes(now, hours):
    for n in range(20 * hours):
        own = {"start": now - timedelta(minutes=1.5 + 3 * n), "reference": f"order-{n}", "provider_customer": f"c{n}"}
        yield row(f"{n}a", -5, **own)
        yield row(f"{n}b", **own, refunded=4999 * (n >= 50))


async def test_a_trickle_that_raises_no_alarm_shows_in_the_figures_and_the_charts(ledger, visitor):
    agent, now = await visitor("agent-1", "support"), utc_now()
    assert "Latest duplicate NoneIn 30 days" in (await agent.open("/console")).text
    look_alike = (row(name, -1200, start=now, reference=name) for name in ("try-1", "try-2"))
    tomorrow = (row(name, 86400, start=now, reference="early") for name in ("early-1", "early-2"))
    await bring_in(ledger.services, one_every_three_minutes(now, hours=3), look_alike, tomorrow)

    made = (await ledger.read("/v1/status"))["trend"]
    page = await agent.open("/console")

    assert datetime.fromisoformat(made["duplicates"].pop("latest_at")) == now - timedelta(seconds=90)
    assert made["duplicates"] == {"last_ten_minutes": 3, "last_hour": 20, "last_day": 60, "not_returned": 50}
    assert "10 minutes 3 No look-alikes In the last hour 20 And 1 look-alike In the last day 60 50 still" in page.text
    assert sum(int(part.split()[0].rstrip(",")) for part in page.text.split("Duplicates: ")[1:]) == 2 * 60
    assert "order-" not in (await agent.open(page.link_to("confidence=look_alikes"))).text


async def test_it_says_so_when_there_are_too_many_to_count(ledger, visitor, monkeypatch):
    monkeypatch.setattr(trend, "_MOST_WEIGHED", 20)
    await bring_in(ledger.services, one_every_three_minutes(utc_now(), hours=1))

    text = (await (await visitor("agent-1", "support")).open("/console")).text

    assert "10 minutes 3 No look-alikes In the last hour 10+" in text
    assert "too many to show here" in text
