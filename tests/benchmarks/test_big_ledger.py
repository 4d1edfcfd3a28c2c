"""The benchmarks' ledger must be one that the service could have written."""

from tests.projections.audit.logs import trading_ledger
from tests.support.in_process import running_ledger


async def test_the_service_takes_a_generated_ledger_for_its_own(database_url, settings):
    async with trading_ledger(database_url, 50), running_ledger(settings, roles=[]) as ledger:
        (charge,) = (await ledger.read("/v1/charges", reference="order-1"))["data"]
        email = (await ledger.read(f"/v1/customers/{charge['customer']}"))["email"]
        terms = ("reference", "amount", "currency", "customer", "provider_customer", "payment_method", "description")
        request = {name: charge[name] for name in terms} | {"email": email}

        retried = await ledger.command("/v1/charges", request, key="order-1-press-1")
        pressed_again = await ledger.command("/v1/charges", request)

        assert (retried.headers["Idempotent-Replayed"], retried.json()["id"]) == ("true", charge["id"])
        assert (pressed_again.status_code, pressed_again.json()) == (200, charge)
        assert len((await ledger.read("/v1/charges", limit=100))["data"]) == 50
