from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.refused import refused
from tests.support.running import reconciled


async def test_another_ledgers_payment_holds_an_order_only_for_the_same_customer(settings, postgres, provider):
    async with running_ledger(settings) as first:
        for number in ("1001", "1002"):
            await first.charge(number, customer="c-1", payment_method="pm_card_visa_a", metadata={"order_id": number})

    with postgres.database() as url:
        async with running_ledger(settings | {"database_url": url}) as second:
            await reconciled(second, adopt=True)
            same_payer = await second.command("/v1/charges", order("1001", customer="c-1"))
            assert refused(same_payer) == (409, "reference_in_use")
            assert "another shop" in same_payer.json()["detail"]
            assert (await second.charge("1002", customer="c-2"))["status"] == "succeeded"

            assert (await second.read("/v1/charges", customer="c-1"))["data"] == []
            assert [group["confidence"] for group in (await second.read("/v1/duplicates"))["data"]] == ["possible"]
            assert (await second.do("/v1/cleanups"))["items"] == []
    assert provider.times_charged() == {"1001": 1, "1002": 2}
