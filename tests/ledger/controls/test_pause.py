import asyncio
import os

from api.workflows.status import check_deploy
from tests.support.client import order
from tests.support.forked import Forked
from tests.support.processes import environment
from tests.support.waiting import eventually


def moving_money(provider):
    return [call for call in provider.calls if call.method == "POST" and not call.path.endswith("/cancel")]


async def test_a_pause_stops_its_own_scope_and_resume_sends_what_waited(ledger, provider):
    paid, held = await ledger.charge("paid"), await ledger.charge("held", capture=False)
    paused = await ledger.do("/v1/processing/pause", {"reason": "Double charges"})
    waiting = await ledger.do("/v1/charges", order("waiting", amount=1000))
    await ledger.do(f"/v1/charges/{held['id']}/capture")
    assert (await ledger.refund(paid["id"], amount=100))["status"] == "succeeded"

    await ledger.do("/v1/processing/pause", {"scope": "refunds", "reason": "Those too"})
    calls = len(moving_money(provider))
    refund = await ledger.do(f"/v1/charges/{paid['id']}/refunds", {"amount": 200})
    await ledger.do(f"/v1/charges/{paid['id']}/refresh")
    await ledger.until(f"/v1/charges/{paid['id']}/events", lambda log: log["data"][-1]["type"] == "ChargeRefreshed")
    status = await ledger.read("/v1/status")

    assert len(moving_money(provider)) == calls
    assert provider.kept() == {"paid": 4899}
    assert status["pauses"][0] == paused["pauses"][0]
    assert [(p["scope"], p["reason"]) for p in status["pauses"]] == [
        ("charges", "Double charges"),
        ("refunds", "Those too"),
    ]
    assert status["backlog"]["waiting"] == [
        {"scope": "charges", "currency": "ZAR", "count": 2, "amount": 5999},
        {"scope": "refunds", "currency": "ZAR", "count": 1, "amount": 200},
    ]
    assert not (await check_deploy(ledger.services)).safe

    assert (await ledger.do("/v1/processing/resume", {"scope": "refunds"}))["pauses"] == paused["pauses"]
    await ledger.settled(refund["id"])
    assert provider.kept() == {"paid": 4699}
    assert await ledger.do("/v1/processing/resume") == {"paused": False, "pauses": [], "hold": None, "restore": None}
    await asyncio.gather(ledger.settled(waiting["id"]), ledger.settled(held["id"]))
    assert provider.kept() == {"paid": 4699, "held": 4999, "waiting": 1000}
    assert (await check_deploy(ledger.services)).safe


async def test_an_unknown_outcome_blocks_deploys_and_is_still_looked_up_while_paused(ledger, provider):
    confirm = provider.upset("POST .*/confirm", mishap="answer_lost")
    provider.upset("GET /v1/payment_intents/.*", times=float("inf"), status=503)
    charge = await ledger.do("/v1/charges", order())
    status = await ledger.until("/v1/status", lambda status: status["backlog"]["unknown_outcomes"])

    assert (confirm.met, status["backlog"]["oldest_unknown_since"]) == (1, charge["created_at"])
    assert (await check_deploy(ledger.services, unknown_seconds=3600)).safe
    assert "unknown" in (await check_deploy(ledger.services, unknown_seconds=0)).reasons[0]

    await ledger.do("/v1/processing/pause", {"scope": "all", "reason": "Timeouts"})
    provider.calm()
    assert (await ledger.settled(charge["id"]))["status"] == "succeeded"
    assert provider.times_charged() == {"order-1": 1}


async def test_resume_at_a_prompt_leaves_a_pause_that_was_made_while_it_asked(ledger, settings, tmp_path):
    await ledger.do("/v1/processing/pause", {"reason": "Double charges"})
    await ledger.do("/v1/charges", order())
    keyboard, terminal = os.openpty()
    screen = tmp_path / "screen"
    screen.touch()
    process = Forked(["resume"], environment(settings), tmp_path, os.ttyname(terminal), screen, screen)
    try:
        await eventually(lambda: "Send all of it?" in screen.read_text())
        await ledger.do("/v1/processing/pause", {"reason": "It is not fixed"})
        os.write(keyboard, b"y\n")
        assert await process.wait() == 1
    finally:
        process.kill()
        os.close(keyboard)
        os.close(terminal)

    assert "Double charges" in screen.read_text().partition("Send all of it?")[0]
    assert "A pause was made meanwhile" in screen.read_text()
    (pause,) = (await ledger.read("/v1/processing"))["pauses"]
    assert not (await ledger.do("/v1/processing/resume", {"pauses": [pause["id"]]}))["paused"]
