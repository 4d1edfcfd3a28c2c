import asyncio
import socket
from random import Random

import pytest
from sqlalchemy import func, select, update

from ledger.domain.events.webhooks import WebhookResendRequested
from ledger.shop_webhooks import deliveries
from ledger.shop_webhooks.addresses import NOT_PUBLIC
from ledger.shop_webhooks.deliveries import webhook_deliveries, webhook_endpoints
from ledger.shop_webhooks.sending import MOST_AT_ONCE, Sender, Shares, retry_seconds
from ledger.store.records import Append, Write
from projections.engine.rebuild import rebuild
from tests.support.in_process import running_ledger
from tests.support.processes import typed_as
from tests.support.waiting import eventually

pytestmark = pytest.mark.settings(webhooks_allow_private=True)


def caught_up(view):
    return view.behind == 0 and view.state == "ok"


async def fill_log(ledger, count):
    """Returns the new events' positions. Nothing acts on this stream."""
    store, head = ledger.services.store, await ledger.services.store.head()
    filler = Write(f"filler:{head}", 0, [WebhookResendRequested(endpoint_id="whk_none")] * count)
    await store.append(Append([filler], "operator-1", ledger.services.log.now()))
    return [event.position for event in await store.read_stream(filler.stream)]


async def waiting_rows(ledger):
    return await ledger.services.database.run(select(webhook_deliveries))


async def until_nothing_waits(ledger, shop):
    async def is_done():
        return await shop.shown(caught_up) and not await waiting_rows(ledger)

    await eventually(is_done)


async def test_each_event_arrives_signed_as_the_log_shows_it_and_a_rebuild_sends_nothing(ledger, open_shop):
    await ledger.charge("before-the-endpoint")
    shop = await (await open_shop()).subscribe(ledger)
    picky = await (await open_shop()).subscribe(ledger, "ChargeSucceeded", "ChargeRefunded")
    charge = await ledger.charge(email="payer@example.com")
    await ledger.refund(charge["id"])
    await until_nothing_waits(ledger, shop)
    await rebuild(ledger.services.store)
    await ledger.charge("after-the-rebuild")
    await until_nothing_waits(ledger, shop)
    await until_nothing_waits(ledger, picky)

    log = (await ledger.read("/v1/events", limit=1000))["data"]
    since = log[[event["type"] for event in log].index("WebhookEndpointAdded") :]
    arrived = sorted(shop.verified(shop.endpoint.secret), key=lambda event: event["position"])
    assert arrived == [event | {"timestamp": event["occurred_at"]} for event in since]
    assert {headers["webhook-id"] for _, headers, _ in shop.requests} == {event["hash"] for event in since}
    wanted = sorted((event["position"], event["type"]) for event in picky.verified(picky.endpoint.secret))
    assert [name for _, name in wanted] == ["ChargeSucceeded", "ChargeRefunded", "ChargeSucceeded"]
    for private in ("payer@example.com", "token-in-the-path", shop.endpoint.secret):
        assert private not in str(log)


@pytest.mark.settings(alarm_repeats=2)
async def test_an_alarm_reaches_an_endpoint_beside_one_that_is_down(ledger, open_shop):
    shop, down = await open_shop(), await open_shop()
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        down.url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        await down.subscribe(ledger)
        await shop.subscribe(ledger, "AlarmRaised")
        for number in range(3):
            await ledger.charge(f"order-{number}")

        assert (await eventually(lambda: shop.taken))[0]["data"]["kind"] == "repeats"
        assert (await down.shown(lambda view: view.retrying)).last_error == "connection refused"


async def test_an_endpoint_that_hangs_delays_no_other_and_misses_nothing(ledger, open_shop):
    hanging = await (await open_shop()).subscribe(ledger)
    hanging.listening.clear()
    healthy = await (await open_shop()).subscribe(ledger)
    positions = set(await fill_log(ledger, 5 * MOST_AT_ONCE))

    await eventually(lambda: positions <= healthy.times_taken().keys() and len(hanging.requests) >= MOST_AT_ONCE)
    assert not hanging.taken
    assert (await hanging.shown(bool)).behind > 0

    hanging.listening.set()
    await hanging.endpoints.resend("operator-1", hanging.url)
    await eventually(lambda: positions <= hanging.times_taken().keys())


async def test_a_refused_event_holds_up_no_other_and_is_retried_then_given_up_until_a_resend(ledger, open_shop):
    shop = await open_shop()
    shop.answer = lambda event: 307 if event["type"] == "ChargeStarted" else 200
    await shop.subscribe(ledger)
    await ledger.charge()
    await eventually(lambda: "ChargeSucceeded" in [event["type"] for event in shop.taken])
    await shop.shown(lambda view: view.retrying == 1)

    async def skip_the_wait(failures):
        due_now = update(webhook_deliveries).where(webhook_deliveries.c.failures > 0)
        await ledger.services.database.run(due_now.values(due_at=func.now(), failures=failures))

    await skip_the_wait(failures=10)
    given_up = await shop.shown(lambda view: view.given_up == 1)
    assert (given_up.state, given_up.last_error, given_up.retrying) == ("failing", "HTTP 307", 0)

    shop.answer = lambda event: 200
    await shop.endpoints.resend("operator-1", shop.endpoint.id)
    await until_nothing_waits(ledger, shop)
    tries = [(headers["webhook-id"], body) for _, headers, body in shop.requests if b'"ChargeStarted"' in body]
    assert len(tries) >= 3
    assert len(set(tries)) == 1
    assert set(shop.times_taken().values()) == {1}
    assert "/elsewhere" not in {path for path, _, _ in shop.requests}


def test_retries_span_three_days_and_then_end():
    waits = [retry_seconds(failures, Random(failures)) for failures in range(11)]

    assert waits[-1] is None
    assert waits[:-1] == sorted(waits[:-1])
    assert 3 * 86400 < sum(waits[:-1]) < 3.5 * 86400


async def test_gone_stops_an_endpoint_and_a_resend_from_a_position_starts_it_again(ledger, open_shop):
    await ledger.charge("before-the-endpoint")
    shop = await open_shop()
    shop.answer = lambda event: 410
    await shop.subscribe(ledger)
    await shop.shown(lambda view: view.state == "stopped")
    await fill_log(ledger, 3)

    assert await deliveries.lease(ledger.services.database, shop.endpoint.id, (), 10, 30) == ([], False)

    shop.answer = lambda event: 200
    await shop.endpoints.resend("operator-1", shop.endpoint.id, from_position=3)
    await until_nothing_waits(ledger, shop)
    assert shop.times_taken() == dict.fromkeys(range(3, await ledger.services.store.head() + 1), 1)


async def test_instances_share_the_work_and_take_over_what_a_dead_one_had_leased(settings, open_shop):
    async with running_ledger(settings, roles=()) as ledger:
        services, stop = ledger.services, asyncio.Event()
        shop = await (await open_shop()).subscribe(ledger)
        positions = await fill_log(ledger, 300)
        abandoned, _ = await deliveries.lease(services.database, shop.endpoint.id, (), 10, lease_seconds=0.5)
        senders = [
            Sender(services.database, shop.endpoint, True, services.controls.get, Shares()).run(services.tail, stop)
            for _ in range(3)
        ]
        running = asyncio.gather(*senders)
        await until_nothing_waits(ledger, shop)
        stop.set()
        await running

    assert len(abandoned) == 10
    assert shop.times_taken() == dict.fromkeys([positions[0] - 1, *positions], 1)


@pytest.mark.settings(webhooks_allow_private=False)
async def test_the_guard_holds_at_the_connection_whatever_passed_when_the_endpoint_was_added(ledger, open_shop):
    by_address, by_name = await open_shop(), await open_shop()
    by_name.url = by_name.url.replace("127.0.0.1", "localhost")
    for shop in (by_address, by_name):
        await shop.subscribe(ledger)

    for shop in (by_address, by_name):
        assert (await shop.shown(lambda view: view.retrying)).last_error == NOT_PUBLIC
        assert shop.requests == []


async def test_the_command_line_refuses_a_private_address(cli, ledger, open_shop):
    refused = await cli("webhooks", "add", (await open_shop()).url, webhooks_allow_private=False)

    assert (refused.code, refused.err.splitlines()[-1]) == (2, f"Error: URL: {NOT_PUBLIC}")


async def test_a_misspelt_type_is_refused_with_the_nearest(cli, ledger, open_shop):
    misspelt = await cli("webhooks", "add", (await open_shop()).url, "--type", "charge.succeeded")

    assert misspelt.code == 2
    assert "Did you mean ChargeSucceeded?" in misspelt.err


async def test_an_operator_adds_lists_resends_and_removes_from_the_command_line(ledger, open_shop, cli):
    shop = await open_shop()
    await ledger.charge()
    added = (await cli("webhooks", "add", shop.url, "--type", "ChargeSucceeded", "--as", "agent-1", "--json")).json()
    resent = await cli("webhooks", "resend", added["id"], "--from-position", 1, "--as", "agent-2")
    await eventually(lambda: shop.taken)
    listed = await cli("webhooks", "list")
    removed = await cli("webhooks", "remove", shop.url, "--as", "agent-3")

    assert (resent.code, removed.code) == (0, 0)
    assert [event["stream"] for event in shop.verified(added["secret"])] == ["payment:order-1"]
    assert listed.out.splitlines()[-1].split()[:4] == [added["id"], shop.origin, "ChargeSucceeded", "ok"]
    assert await ledger.services.database.run(select(webhook_endpoints)) == []
    log = (await ledger.read("/v1/events"))["data"]
    assert [(event["type"], event["actor"]) for event in log if event["stream"] == "operations:webhooks"] == [
        ("WebhookEndpointAdded", typed_as("agent-1")),
        ("WebhookResendRequested", typed_as("agent-2")),
        ("WebhookEndpointRemoved", typed_as("agent-3")),
    ]
