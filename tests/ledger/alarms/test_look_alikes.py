"""The incident that a ledger cannot refuse: a caller that makes up a new reference when it retries."""

import asyncio
import re
import shlex
from collections import Counter
from datetime import timedelta

import pytest

from ledger.service.runner import utc_now
from tests.support.client import order
from tests.support.damage import bring_in
from tests.support.exports import row
from tests.support.repository import DOCS
from tests.support.running import standing_alarms
from tests.support.waiting import eventually

RUNBOOK = (DOCS / "guides/runbook.md").read_text()


def commands_of(step):
    """Those of the step's first block."""
    block = re.search(rf"^## {step}\. .*?```sh\n(.*?)```", RUNBOOK, re.DOTALL | re.MULTILINE)[1]
    return [line.partition(" > ")[0].removeprefix("onceledger ") for line in block.splitlines()]


def paid_by_payer(provider):
    paid = Counter()
    for reference, amount in provider.kept().items():
        paid[reference.partition("/")[0]] += amount
    return dict(paid)


async def ask(ledger, payer, tries, **fields):
    usual = {"customer": payer, "description": "Shoes"}
    return [await ledger.do("/v1/charges", order(f"{payer}/{name}", **usual | fields)) for name in tries]


async def all_settled(ledger):
    await ledger.until("/v1/status", lambda status: not status["backlog"]["pending"])


def dropping(**more):
    period = {"from": (utc_now() - timedelta(hours=1)).isoformat(), "to": (utc_now() + timedelta(hours=1)).isoformat()}
    return period | {"reason": "A retry job", "look_alikes": True} | more


@pytest.mark.settings(alarm_look_alikes=10)
async def test_the_runbooks_own_commands_leave_each_payer_paid_once(ledger, provider, cli):
    said = {}

    async def follow(step):
        for command in commands_of(step):
            if found := re.search(r"cln_\w+", "".join(said.values())):
                command = command.replace("CLEANUP", found[0])
            done = await cli(*shlex.split(command))
            assert done.code == 0, (command, done.out, done.err)
            said[command] = done.out

    async def last_check():
        return await cli(*shlex.split(commands_of(5)[-1]))

    payers = [f"c-{n}" for n in range(40)]
    await asyncio.gather(*(ask(ledger, payer, "ab") for payer in payers))
    await ask(ledger, "c-0", "c", description="Hat")
    await ask(ledger, "honest", "a")
    await ask(ledger, "honest", "b", description="Hat")
    await all_settled(ledger)
    await ledger.until("/v1/status", lambda status: [alarm["count"] for alarm in status["alarms"]] == [40])

    await follow(1)
    assert "alike in all but the reference: 40 within 10 minutes" in said["status"]
    assert "40 in 10 minutes, 40 in an hour, 40 in a day" in said["status"]
    await ask(ledger, "c-1", "c")
    await ask(ledger, "unpaid", "abc")
    await ask(ledger, "newcomer", "a")
    await follow(2)
    plain = await ledger.do("/v1/cleanups", {})
    assert (plain["totals"], [passed["look_alikes"] for passed in plain["passed_over"]]) == ([], [40])
    assert (await last_check()).code == 1

    await follow(3)
    await follow(4)
    await all_settled(ledger)
    await follow(5)

    once = dict.fromkeys([*payers, "unpaid", "newcomer"], 4999)
    assert paid_by_payer(provider) == once | {"c-0": 9998, "honest": 9998}
    assert not await standing_alarms(ledger.services)
    made = (await ledger.read("/v1/status"))["trend"]["look_alikes"]
    assert (made["last_hour"], made["not_returned"]) == (40, 0)


async def test_the_last_check_fails_while_a_refund_is_only_promised(ledger, provider, cli):
    await ask(ledger, "c-1", "ab")
    await all_settled(ledger)
    await ledger.do("/v1/processing/pause", {"scope": "all", "reason": "Double charges"})
    plan = await ledger.do("/v1/cleanups", {"look_alikes": True})
    await ledger.do(f"/v1/cleanups/{plan['id']}/apply")
    await ledger.until("/v1/duplicates", lambda report: not report["data"])

    checked = await cli(*shlex.split(commands_of(5)[-1]))

    assert (checked.code, paid_by_payer(provider)) == (1, {"c-1": 9998})
    assert "1 refund not made yet" in checked.err


async def test_dropping_look_alikes_keeps_one_charge_for_each_payer_who_has_not_paid(ledger, provider):
    await ask(ledger, "paid", "a")
    await ask(ledger, "declined", "a", payment_method="pm_card_chargeDeclined")
    (refunded,) = await ask(ledger, "refunded", "a")
    await all_settled(ledger)
    await ledger.refund(refunded["id"])
    await ledger.do("/v1/processing/pause", {"reason": "A retry job"})
    soon = utc_now() + timedelta(seconds=1)
    await ask(ledger, "expired", "a", expires_at=soon.isoformat())
    for payer in ("paid", "declined", "refunded", "expired", "unpaid"):
        await ask(ledger, payer, "bc")
    for guest in ("a", "b"):
        await ask(ledger, "guest", guest, customer=f"guest-{guest}", email="guest@example.com")
    await ask(ledger, "unpaid", "d", description="Hat")
    await ask(ledger, "unpaid", "e", amount=700)
    await eventually(lambda: utc_now() > soon)

    rehearsed = await ledger.do("/v1/processing/cancel-pending", dropping(dry_run=True))
    runs = await asyncio.gather(*(ledger.do("/v1/processing/cancel-pending", dropping()) for _ in range(2)))
    assert rehearsed["canceled"] == sum(run["canceled"] for run in runs) == 7
    for senseless in (dropping(scope="all"), dropping(look_alikes=False, window=60)):
        assert (await ledger.command("/v1/processing/cancel-pending", senseless)).status_code == 400

    await ledger.do("/v1/processing/resume")
    await all_settled(ledger)
    once = dict.fromkeys(("paid", "declined", "refunded", "expired", "guest"), 4999)
    assert paid_by_payer(provider) == once | {"unpaid": 4999 + 4999 + 700}


async def test_look_alikes_beside_another_purchase_are_listed_and_can_be_dismissed(ledger):
    things = {"a": "Shoes", "b": "Hat", "c": "Shoes"}
    await bring_in(ledger.services, (row(n, ord(n), reference=n, description=thing) for n, thing in things.items()))

    (group,) = (await ledger.read("/v1/duplicates", look_alikes=True))["data"]
    assert [charge["reference"] for charge in (group["keep"], *group["duplicates"])] == ["a", "c"]
    await ledger.do(f"/v1/duplicates/{group['id']}/dismiss", {"reason": "Two pairs"})
    assert (await ledger.read("/v1/duplicates", look_alikes=True))["data"] == []


async def test_a_loop_whose_repeats_were_refunded_first_still_has_its_last_try_dropped(ledger, provider):
    own = {"start": utc_now(), "email": "loop@example.com"}
    tries = (row(n, -300 * n, reference=f"try-{n}", refunded=4999 * (n < 6), **own) for n in range(1, 7))
    await bring_in(ledger.services, tries)
    await ledger.do("/v1/processing/pause", {"reason": "A loop"})
    await ask(ledger, "loop", "a", email="loop@example.com")

    processing = await ledger.read("/v1/processing")
    assert (processing["look_alike_charges"], processing["close_look_alike_charges"]) == (1, 1)
    assert (await ledger.do("/v1/processing/cancel-pending", dropping()))["canceled"] == 1
