import asyncio
import re

import pytest

from api.workflows import cleanups
from ledger.cleanups.streams import load_apologies
from ledger.domain.events.cleanups import ApologyStarted
from ledger.store.records import Lease
from projections.cleanups import planning
from tests.support.damage import FRIDAY, applied, bring_in, charged
from tests.support.postgres import everything_in, sql
from tests.support.waiting import eventually


def apologies(cleanup):
    return {item["duplicate"]["reference"]: item["apology"] for item in cleanup["items"]}


async def test_each_customer_gets_one_apology_for_what_did_go_back(mailbox, ledger, provider, database_url):
    ann = {"provider_customer": "cus_ann", "email": "ann@example.com"}
    await bring_in(
        ledger.services,
        charged(provider, "ann-1", 3, **ann),
        charged(provider, "ann-2", amount=5000, currency="JPY", start=100, **ann),
        charged(provider, "ann-3", card="refundFail", amount=777, start=200, **ann | {"email": None}),
        charged(provider, "known", email=None),
        charged(provider, "known-before", 1, amount=100, provider_customer="cus_known", email="known@example.com"),
        charged(provider, "failing", card="refundFail"),
        charged(provider, "nameless", email=None),
        charged(provider, "erased"),
        charged(provider, "gone"),
    )
    mailbox.refusals["gone@example.com"] = ["550 gone@example.com is not known here"]
    plan = await ledger.do("/v1/cleanups")
    assert (plan["mail"]["waiting"], plan["mail"]["to_contact"], apologies(plan)["nameless"]) == (5, 1, "no_address")
    sql(database_url, "UPDATE payers SET email = NULL, erased = true WHERE email = 'erased@example.com'")

    done = await applied(ledger, plan)
    await applied(ledger, plan)

    assert sorted(mailbox.envelopes) == [["ann@example.com"], ["known@example.com"]]
    (message,) = mailbox.to("ann@example.com")
    text = message.get_content()
    assert "We have refunded ¥5,000 and ZAR 99.98" in text
    assert text.count("- ZAR 49.99, charged on 2025-06-13 to the card ending in 4242 (ann-1)\r\n") == 2
    assert "ann-3" not in text
    assert (message["From"], message["Subject"]) == (
        '"Shop, Ltd" <help@shop.example>',
        "We have refunded duplicate charges",
    )
    assert apologies(done) == {
        "ann-1": "sent",
        "ann-2": "sent",
        "ann-3": None,
        "known": "sent",
        "failing": None,
        "nameless": "no_address",
        "erased": "no_address",
        "gone": "undeliverable",
    }
    assert (done["mail"]["sent"], done["mail"]["to_contact"]) == (2, 3)
    assert ["@example.com" in everything_in(database_url, but) for but in ([], ["payers"])] == [True, False]


async def guests(ledger, provider):
    """They share one customer id, and each was charged twice."""
    emails = {"ann": "ann@example.com", "bob": "bob@example.com", "cai": "cai@example.com", "nameless": None}
    orders = (
        charged(provider, name, amount=1000 + n, provider_customer="cus_guest", email=email)
        for n, (name, email) in enumerate(emails.items())
    )
    await bring_in(ledger.services, *orders)


async def test_guests_who_share_a_customer_id_hear_only_of_their_own_charges(mailbox, ledger, provider):
    await guests(ledger, provider)
    kept, duplicate = charged(provider, "dan", amount=700, provider_customer="cus_guest")
    await bring_in(ledger.services, [kept, duplicate._replace(email=None)])

    done = await applied(ledger, await ledger.do("/v1/cleanups"))

    told = {message["To"]: re.findall(r"\((\w+)\)", message.get_content()) for message in mailbox.messages}
    assert told == {f"{name}@example.com": [name] for name in ("ann", "bob", "cai", "dan")}
    assert apologies(done)["nameless"] == "no_address"


async def test_erasing_the_other_guests_does_not_hand_their_charges_to_the_last(mailbox, ledger, provider):
    await guests(ledger, provider)
    for name in ("ann", "bob"):
        await ledger.do("/v1/erasures", {"email": f"{name}@example.com", "reason": "Asked"})

    plan = await ledger.do("/v1/cleanups")

    assert apologies(plan) == dict.fromkeys(("ann", "bob", "nameless"), "no_address") | {"cai": "waiting"}


async def test_a_plan_of_format_1_that_gave_every_guest_one_address_mails_nobody(
    mailbox, ledger, provider, monkeypatch
):
    await guests(ledger, provider)

    async def the_latest(snapshot, pairs):
        return [await ledger.services.log.payer_token("cai@example.com")] * len(pairs)

    monkeypatch.setattr(planning, "recipients", the_latest)
    done = await applied(ledger, await ledger.do("/v1/cleanups"))

    assert (mailbox.messages, set(apologies(done).values())) == ([], {"undeliverable"})


@pytest.mark.settings(smtp_timeout=0.5)
async def test_apologies_wait_for_a_sender_that_is_refused_late(mailbox, ledger, provider):
    await bring_in(ledger.services, charged(provider, "ann"))
    mailbox.data_refusal = "550 Sender verify failed"
    plan = await ledger.do("/v1/cleanups")
    await ledger.do(f"/v1/cleanups/{plan['id']}/apply")

    held = await ledger.until(f"/v1/cleanups/{plan['id']}", lambda cleanup: cleanup["mail"]["note"])
    assert held["mail"]["note"] == "Apologies are held up: the mail server refused the sender (550)."
    assert sum((await load_apologies(ledger.services.store, plan["id"])).excused.values()) >= 1
    mailbox.data_refusal = None
    assert apologies(await applied(ledger, plan)) == {"ann": "sent"}


@pytest.mark.settings(smtp_timeout=1.5)
async def test_an_apology_waits_for_its_refund_and_outlasts_a_mail_server_that_says_no(mailbox, ledger, provider):
    await bring_in(
        ledger.services, charged(provider, "quiet", start=-60), charged(provider, "slow", card="pendingRefund")
    )
    await applied(ledger, await ledger.do("/v1/cleanups", {"notify": False, "to": FRIDAY.isoformat()}))
    path = f"/v1/cleanups/{(await ledger.do('/v1/cleanups'))['id']}"
    await ledger.do(f"{path}/apply")
    await eventually(lambda: len(provider.all("refund")) == 2)
    await cleanups.advance(ledger.services, Lease(path.replace("/v1/cleanups/", "cleanup:"), 0))
    assert mailbox.messages == []

    mailbox.sender_refusal = "530 Log in first"
    mailbox.refusals["slow@example.com"] = ["550 5.7.1 Relaying denied"]

    async def held_up():
        await ledger.take_webhooks(provider)
        return (cleanup := await ledger.read(path))["mail"]["note"] and cleanup

    held = await eventually(held_up)
    assert (held["status"], held["mail"]["note"]) == (
        "running",
        "Apologies are held up: the mail server refused the sender (530).",
    )
    mailbox.sender_refusal = None
    done = await ledger.until(path, lambda cleanup: cleanup["status"] == "done")

    assert mailbox.refusals["slow@example.com"] == []
    assert {message["To"] for message in mailbox.messages} == {"slow@example.com"}
    assert done["mail"] == {"waiting": 0, "sent": 1, "to_contact": 0, "note": None}


async def test_workers_that_share_a_cleanup_send_each_apology_once(mailbox, ledger, provider, monkeypatch):
    await bring_in(ledger.services, *(charged(provider, f"order-{n}") for n in range(12)))
    append, claims, contested = ledger.services.store.append, [], asyncio.Event()

    async def append_claims_together(wanted):
        """No claim to send is stored until a second worker has decided on one from the same version."""
        if any(isinstance(event, ApologyStarted) for write in wanted.writes for event in write.events):
            claims.append(wanted.writes)
            if claims.count(wanted.writes) > 1:
                contested.set()
            await asyncio.wait_for(contested.wait(), 20)
        return await append(wanted)

    monkeypatch.setattr(ledger.services.store, "append", append_claims_together)
    plan = await ledger.do("/v1/cleanups")
    running = asyncio.ensure_future(applied(ledger, plan))

    async def rival():
        while not running.done():
            await cleanups.advance(ledger.services, Lease(f"cleanup:{plan['id']}", 0))
            await asyncio.sleep(0.03)

    await asyncio.gather(running, rival(), rival(), rival())

    assert contested.is_set()
    assert sorted(message["To"] for message in mailbox.messages) == sorted(f"order-{n}@example.com" for n in range(12))
    assert len(provider.all("refund")) == 12


@pytest.mark.settings(apology_template="ours.txt")
async def test_the_shops_template_is_previewed_as_sent_and_users_text_stays_text(mailbox, ledger, provider, tmp_path):
    reference = "x\r\nBcc: spy =?utf-8?q?=0D=0ABcc:_spy?= {{ 7 * 7 }} <b>é</b>\r\n.\r\nQUIT"
    await bring_in(ledger.services, charged(provider, reference, provider_customer="cus_1", email="o'neil@example.com"))
    plan = await ledger.do("/v1/cleanups")
    path = f"/v1/cleanups/{plan['id']}"
    (tmp_path / "ours.txt").write_text("Subject: Sorry\n\n{{ first_name }}")
    await ledger.do(f"{path}/apply")

    held = await ledger.until(path, lambda cleanup: cleanup["mail"]["note"])
    assert "'first_name' is undefined" in held["mail"]["note"]
    assert "'first_name' is undefined" in (await ledger.get(f"{path}/apology")).json()["detail"]

    template = "Subject: Désolé: {{ refunds[0].reference }}\r\n\r\n{{ total }}\r\n{{ refunds[0].reference }}\r\n"
    (tmp_path / "ours.txt").write_text(template, encoding="utf-8-sig")
    preview = await ledger.read(f"{path}/apology")
    await applied(ledger, plan)

    flat = " ".join(reference.split())
    assert preview == {"to": "o'neil@example.com", "subject": f"Désolé: {flat}", "body": f"ZAR 49.99\n{flat}\n"}
    (message,) = mailbox.messages
    assert (mailbox.envelopes, message["Bcc"]) == ([["o'neil@example.com"]], None)
    assert message["Subject"] == preview["subject"].replace("=?", "= ?")
    assert message.get_content().splitlines() == preview["body"].splitlines()
