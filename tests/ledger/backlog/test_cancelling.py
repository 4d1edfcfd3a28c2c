from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from ledger.backlog.requests import CancelPending
from ledger.domain.refusals import Refusal
from ledger.service.requests import parse
from tests.support.client import order
from tests.support.waiting import eventually

PATH = "/v1/processing/cancel-pending"


def now():
    return datetime.now(UTC).isoformat()


@pytest.fixture
async def backlog(ledger, provider):
    """Paused, with a bad job's five charges and a refund in `period`, and an honest charge after it."""
    paid = await ledger.charge("paid", customer="c-1")
    creating = provider.upset("POST /v1/payment_intents", hold="answer")
    began = now()
    started = await ledger.do("/v1/charges", order("started", customer="c-3"))
    await eventually(lambda: creating.met)
    await ledger.do("/v1/processing/pause", {"scope": "all", "reason": "A job runs wild"})
    creating.release.set()
    await ledger.until(f"/v1/charges/{started['id']}", lambda charge: charge["provider_payment_id"])
    for reference, customer in (("retry-1", "c-1"), ("job-1", "c-2"), ("job-2", "c-2"), ("job-3", "c-2")):
        await ledger.do("/v1/charges", order(reference, customer=customer))
    refund = await ledger.do(f"/v1/charges/{paid['id']}/refunds", {"amount": 100})
    period = {"from": began, "to": now(), "reason": "Bad job"}
    honest = await ledger.do("/v1/charges", order("honest", customer="c-2", amount=700))
    return SimpleNamespace(period=period, started=started["id"], refund=refund["id"], honest=honest["id"])


async def test_look_alikes_that_wait_are_shown_by_payer(ledger, backlog):
    processing = await ledger.read("/v1/processing")

    assert processing["look_alike_charges"] == 3
    assert [tuple(group.values()) for group in processing["look_alikes"]] == [
        ("c-2", 4999, "ZAR", 3, 0, "job-1", "job-3"),
        ("c-1", 4999, "ZAR", 1, 1, "retry-1", "retry-1"),
    ]


async def test_a_dry_run_changes_nothing_and_answers_as_the_real_one_does(ledger, backlog):
    waiting = (await ledger.read("/v1/processing"))["waiting"]

    rehearsed = await ledger.do(PATH, backlog.period | {"dry_run": True})

    assert (await ledger.read("/v1/processing"))["waiting"] == waiting
    assert await ledger.do(PATH, backlog.period) == rehearsed | {"dry_run": False}


async def test_what_was_asked_for_in_the_period_is_never_sent(ledger, provider, backlog):
    dropped = await ledger.do(PATH, backlog.period)
    assert (dropped["canceled"], dropped["cancel_requested"], dropped["totals"][0]["amount"]) == (4, 1, 5 * 4999)
    assert (await ledger.settled(backlog.started))["status"] == "canceled"
    assert (await ledger.do(PATH, backlog.period | {"scope": "refunds"}))["canceled"] == 1
    assert (await ledger.settled(backlog.refund))["failure"]["code"] == "canceled"

    await ledger.do("/v1/processing/resume")
    await ledger.settled(backlog.honest)
    assert provider.kept() == {"paid": 4999, "honest": 700}


async def test_a_used_key_gives_the_first_answer_and_drops_nothing_more(ledger, backlog):
    dropped = await ledger.do(PATH, backlog.period, key="drop-1")
    wider = backlog.period | {"to": (datetime.now(UTC) + timedelta(hours=1)).isoformat()}

    assert await ledger.do(PATH, backlog.period, key="drop-1") == dropped
    assert (await ledger.command(PATH, wider, key="drop-1")).status_code == 422
    assert (await ledger.read(f"/v1/charges/{backlog.honest}"))["status"] == "pending"


def test_a_period_must_end_after_it_begins():
    with pytest.raises(Refusal, match="to: must be later than `from`"):
        parse(CancelPending, dict.fromkeys(("from", "to"), now()) | {"reason": "Bad job"})
