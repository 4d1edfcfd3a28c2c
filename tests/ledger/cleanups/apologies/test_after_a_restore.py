import asyncio

from api.workflows import cleanups
from ledger.cleanups.rules import CLEANUP_PREFIX
from ledger.service.cache import wait_out_caches
from ledger.store.records import Lease
from tests.ledger.restores.steps import caught_up, pretend_copy
from tests.support.damage import bring_in, charged
from tests.support.waiting import eventually


async def test_a_copy_sends_no_mail_until_it_is_resumed(mailbox, ledger, provider, database_url):
    mailbox.sender_refusal = "451 Not now"
    await bring_in(ledger.services, charged(provider, "twice"))
    path = f"/v1/cleanups/{(await ledger.do('/v1/cleanups'))['id']}"
    await ledger.do(f"{path}/apply")
    cleanup = await ledger.until(path, lambda cleanup: cleanup["mail"]["note"])
    pretend_copy(database_url)
    await asyncio.gather(caught_up(ledger), wait_out_caches())

    mailbox.sender_refusal = None
    await cleanups.advance(ledger.services, Lease(CLEANUP_PREFIX + cleanup["id"], 0))
    assert mailbox.messages == []
    await ledger.do("/v1/processing/resume")
    await eventually(lambda: mailbox.messages)
