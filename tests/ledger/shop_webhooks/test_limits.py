import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import func, select, update

from ledger.domain.refusals import Refusal
from ledger.shop_webhooks import deliveries, endpoints, sending
from ledger.shop_webhooks.deliveries import TRIES_A_ROUND, webhook_deliveries, webhook_endpoints
from ledger.shop_webhooks.sending import asked_seconds
from tests.ledger.shop_webhooks.test_delivery import fill_log, until_nothing_waits
from tests.support.waiting import eventually

pytestmark = pytest.mark.settings(webhooks_allow_private=True)


@pytest.fixture(autouse=True)
def _new_endpoints_are_seen_soon(monkeypatch):
    monkeypatch.setattr("api.runtime.webhook_chores._ENDPOINTS_LOOK_SECONDS", 0.1)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("9" * 5000, 3600),
        ("Wed, 21 Oct 2026 07:30:00 GMT", 120),
        ("Wed Oct 21 07:30:00 2026", 120),
        ("Wed, 21 Oct 2015 07:30:00 GMT", 0),
        ("Wed, 21 Oct 99999999999999999999 07:30:00 GMT", 0),
        *((unreadable, 0) for unreadable in ("", "-5", "nan", "soon")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after_is_seconds_or_a_date_and_an_hour_at_most(header, seconds):
    assert asked_seconds(header, datetime(2026, 10, 21, 7, 28, tzinfo=UTC)) == seconds


async def test_an_endpoint_that_asks_for_a_rest_gets_nothing_until_it_ends(ledger, open_shop):
    shop, database = await open_shop(), ledger.services.database
    shop.answer, shop.headers = lambda event: 429, {"Retry-After": "1800"}
    await shop.subscribe(ledger)
    await shop.shown(lambda view: view.retrying)
    await fill_log(ledger, 5)

    assert await deliveries.lease(database, shop.endpoint.id, (), 10, 30) == ([], False)
    ((left,),) = await database.run(select(webhook_endpoints.c.resting_until - func.now()))
    assert timedelta(minutes=29) < left <= timedelta(minutes=30)

    shop.answer = lambda event: 204
    await database.run(update(webhook_endpoints).values(resting_until=func.now()))
    await eventually(lambda: len(shop.taken) >= 5)


async def given_up(ledger, shop, failures=TRIES_A_ROUND):
    shop.answer = lambda event: 500
    await shop.subscribe(ledger)
    await fill_log(ledger, 3)
    await shop.shown(lambda view: view.retrying == 4)
    await ledger.services.database.run(update(webhook_deliveries).values(due_at=None, failures=failures))
    shop.answer = lambda event: 204


async def test_events_that_were_given_up_go_again_once_the_endpoint_takes_another(ledger, open_shop):
    await given_up(ledger, shop := await open_shop())

    await fill_log(ledger, 1)

    await until_nothing_waits(ledger, shop)
    assert len(shop.times_taken()) == 5


async def test_an_endpoint_that_is_back_is_found_with_no_new_event(ledger, open_shop, monkeypatch):
    monkeypatch.setattr(sending, "_PROBE_EVERY_SECONDS", 0)

    await given_up(ledger, shop := await open_shop())

    await until_nothing_waits(ledger, shop)
    assert len(shop.times_taken()) == 4


async def test_an_event_that_is_given_up_twice_waits_for_a_person(ledger, open_shop):
    await given_up(ledger, shop := await open_shop(), failures=2 * TRIES_A_ROUND)

    await deliveries.probe(ledger.services.database, shop.endpoint.id)
    await deliveries.revive(ledger.services.database, shop.endpoint.id)

    assert (await shop.shown(bool)).given_up == 4


async def test_one_senders_error_cancels_no_others_posts(ledger, open_shop, monkeypatch):
    slow, lease, errors = await open_shop(), deliveries.lease, []
    slow.listening.clear()
    await slow.subscribe(ledger)
    await eventually(lambda: slow.requests)

    async def lease_or_fail(database, endpoint_id, *more):
        if endpoint_id != slow.endpoint.id and not errors:
            errors.append(endpoint_id)
            raise RuntimeError("a fault in one sender")
        return await lease(database, endpoint_id, *more)

    monkeypatch.setattr(deliveries, "lease", lease_or_fail)
    other = await (await open_shop()).subscribe(ledger)
    await eventually(lambda: other.taken)
    slow.listening.set()

    await until_nothing_waits(ledger, slow)
    assert errors and len(slow.requests) == 2


async def test_many_endpoints_share_two_connections_and_a_ledger_past_the_limit_keeps_them(
    ledger, open_shop, monkeypatch
):
    shop, lease, under_way, most = await open_shop(), deliveries.lease, [], []

    async def counted(*given):
        under_way.append(None)
        most.append(len(under_way))
        try:
            return await lease(*given)
        finally:
            under_way.pop()

    monkeypatch.setattr(deliveries, "lease", counted)
    for number in range(6):
        await ledger.services.endpoints.add("operator-1", f"{shop.url}/{number}", shop.origin, ["ChargeSucceeded"])
    monkeypatch.setattr(endpoints, "MAX_ENDPOINTS", 3)

    await ledger.charge()

    await eventually(lambda: len(shop.taken) == 6)
    assert max(most) == 2


async def test_racing_adds_cannot_pass_the_limit_and_leave_no_secret_behind(ledger, open_shop, monkeypatch):
    monkeypatch.setattr(endpoints, "MAX_ENDPOINTS", 2)
    shop, add = await open_shop(), ledger.services.endpoints.add

    adds = (add("operator-1", f"{shop.url}/{number}", shop.origin) for number in range(5))
    refused = [one for one in await asyncio.gather(*adds, return_exceptions=True) if isinstance(one, Refusal)]

    assert ["a ledger takes 2 endpoints" in one.detail for one in refused] == [True] * 3
    assert len(await ledger.services.database.run(select(webhook_endpoints))) == 2
