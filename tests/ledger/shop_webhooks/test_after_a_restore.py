import asyncio

import pytest

from tests.ledger.restores.steps import caught_up, posts, pretend_copy
from tests.support.waiting import eventually


@pytest.mark.settings(webhooks_allow_private=True)
async def test_a_copy_tells_the_shop_nothing_and_cancels_nothing_until_it_is_resumed(
    ledger, provider, open_shop, database_url
):
    shop = await (await open_shop()).subscribe(ledger, "ChargeAuthorized", "CancelRequested")
    held = await ledger.charge(capture=False)
    await eventually(lambda: shop.taken)
    pretend_copy(database_url)
    await caught_up(ledger)
    provider.calls.clear()

    await ledger.do(f"/v1/charges/{held['id']}/cancel")
    await asyncio.sleep(1)
    assert (len(shop.requests), posts(provider)) == (1, [])

    await ledger.do("/v1/processing/resume")
    assert (await ledger.settled(held["id"]))["status"] == "canceled"
    await eventually(lambda: len(shop.taken) == 2)
