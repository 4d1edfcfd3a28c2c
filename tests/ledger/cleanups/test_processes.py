import asyncio
import csv
import signal
from collections import Counter

import pytest

from api.settings import Settings
from api.wiring import open_services
from api.workflows import cleanups
from projections.cleanups.reading import running_cleanups
from tests.support.client import order
from tests.support.damage import PRICE, bring_in, charged
from tests.support.in_process import running_ledger
from tests.support.processes import typed_as
from tests.support.waiting import eventually


@pytest.fixture
async def services(settings):
    """The ledger as the command line has it, with nothing running."""
    async with open_services(Settings(_env_file=None, **settings)) as opened:
        yield opened


# Short timeouts make short leases, and so a short wait after each kill.
@pytest.mark.settings(provider_timeout=3, smtp_timeout=4)
async def test_a_cleanup_of_hundreds_survives_being_killed_while_refunding_and_while_mailing(
    mailbox, services, provider, serve
):
    references = [f"order-{n}" for n in range(120)]
    await bring_in(services, *(charged(provider, reference, 3) for reference in references))
    instance = await serve()
    plan = await instance.client.do("/v1/cleanups")
    assert plan["totals"] == [{"currency": "ZAR", "charges": 240, "amount": 240 * PRICE}]

    provider.upset("POST /v1/refunds", times=40)
    unanswered = provider.upset("POST /v1/refunds", times=10, hold="answer")
    await instance.client.do(f"/v1/cleanups/{plan['id']}/apply")
    await eventually(lambda: unanswered.met == 10)
    await instance.kill()
    assert len(provider.all("refund")) < 240
    provider.calm()
    provider.forget_keys()

    mailbox.hold_after = 100
    worker = await serve("worker,projector")
    await eventually(lambda: len(mailbox.messages) > 100)
    await worker.kill()
    in_hand = mailbox.messages[100]
    mailbox.release.set()

    async def finished():
        return len(mailbox.messages) > 120 and not await running_cleanups(services.database)

    await worker.start()
    await eventually(finished)
    done = await cleanups.show(services, plan["id"])

    assert provider.kept() == dict.fromkeys(references, PRICE)
    assert len(provider.all("refund")) == done.progress.refunded == 240
    assert {message["To"] for message in mailbox.messages} == {f"{reference}@example.com" for reference in references}
    assert all("We have refunded ZAR 99.98" in message.get_content() for message in mailbox.messages)
    copies = Counter(message["Message-ID"] for message in mailbox.messages)
    assert len(copies) == done.mail.sent == 120
    assert copies[in_hand["Message-ID"]] > 1
    assert len(mailbox.messages) <= 120 + 2, "each kill may repeat only the message that was in hand"
    assert done.status == "done"


@pytest.mark.settings(provider_timeout=3)
async def test_a_pause_holds_on_every_instance_and_across_a_restart(settings, provider, serve, cli):
    async with running_ledger(settings, roles=["projector"]) as shop:
        # One at a time is let run, so that both are known to be up before the pause and to be tried after it.
        first = await serve("worker")
        paid = await shop.charge("paid")
        first.signal(signal.SIGSTOP)
        second = await serve("worker")
        await shop.refund(paid["id"], amount=1)
        await shop.do("/v1/processing/pause", {"reason": "Double charges"})
        waiting = [await shop.do("/v1/charges", order(f"job-{n}")) for n in range(2)]
        # Refunds go on, so one that succeeds shows a worker that is up and has passed the charges over.
        await shop.refund(paid["id"], amount=1)
        await second.kill()
        first.signal(signal.SIGCONT)
        await shop.refund(paid["id"], amount=1)
        await first.kill()
        await second.start()
        await shop.refund(paid["id"], amount=1)

        status, check = await asyncio.gather(cli("status"), cli("deploy-check"))
        assert provider.kept() == {"paid": 4995}
        assert "charges PAUSED by admin" in status.out
        assert "2 charges, ZAR 99.98" in status.out
        assert (check.code, "Double charges" in check.out) == (1, True)

        resumed = await cli("resume", "--yes", "--as", "on-call")
        assert resumed.code == 0
        assert resumed.out.index("Look-alikes: 2") < resumed.out.index("Charges and refunds running")
        for charge in waiting:
            assert (await shop.settled(charge["id"]))["status"] == "succeeded"


async def test_the_runbooks_commands_refund_the_charges_that_the_shop_does_not_name(
    mailbox, ledger, provider, cli, tmp_path
):
    a, b = charged(provider, "=a", email="a@example.com"), charged(provider, "b", email=None, start=5)
    await bring_in(ledger.services, a, b)
    (tmp_path / "orders.csv").write_text(f'Order;ch_id\r\nold;ch_1old\r\na;"{a[1].id}"\r\n', encoding="utf-8-sig")

    paused, planned = await asyncio.gather(
        cli("pause", "--reason", "Double charges", "--as", "on-call", "--json"),
        cli("cleanup", "plan", "--from", "2025-06-13 16:00", "--keep-ids-from", "orders.csv"),
    )
    cleanup_id = planned.out.split()[-1]
    assert paused.json()["pauses"][0]["actor"] == typed_as("on-call")
    assert "Would refund ZAR 99.98 on 2 charges. Nothing has moved." in planned.out
    assert "Passed over 1 of the file's 2 ids" in planned.err
    to_contact = planned.out.partition("Contact yourself")[2]
    assert "cus_b" in to_contact
    assert "no address" in to_contact

    assert (await cli("cleanup", "apply", cleanup_id)).code == 0
    done = await ledger.until(f"/v1/cleanups/{cleanup_id}", lambda cleanup: cleanup["status"] == "done")
    sheet, shown = await asyncio.gather(*(cli("cleanup", "show", cleanup_id, form) for form in ("--csv", "--json")))

    assert shown.json() == done
    assert [
        (row["duplicate_provider_charge_id"], row["kept_provider_charge_id"], row["kept_reference"], row["apology"])
        for row in csv.DictReader(sheet.out.splitlines())
    ] == [(a[0].id, a[1].id, "'=a", "sent"), (b[1].id, b[0].id, "b", "no_address")]
    assert {refund["charge"] for refund in provider.all("refund")} == {a[0].id, b[1].id}
