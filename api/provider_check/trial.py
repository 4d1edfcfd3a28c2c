"""What a check can do: give the ledger a command, let it work, and read the provider's own books."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from random import Random
from typing import Any

from api.provider_check.tap import Tap
from api.wiring import Services
from ledger.domain.payment import Charge
from ledger.payments.requests import NewCharge, NewRefund
from ledger.payments.views import ChargeView, RefundView
from ledger.processor.advance import advance
from ledger.providers.interface import Unknown
from ledger.providers.lists import RETRY_SECONDS
from ledger.providers.stripe import errors
from ledger.providers.stripe.transport import Json, Reply, Request
from ledger.service.runner import Caller
from ledger.store.records import Lease

ACTOR = "check-provider"
CALLER = Caller(ACTOR)

# Above the smallest charge in any currency that an account settles in, and a multiple of every currency's step.
AMOUNT = 50_000


class Failed(Exception):
    """The provider did not do as expected."""


class Skipped(Exception):
    """Nothing could be concluded."""


class Trial:
    def __init__(self, services: Services, tap: Tap, patience_seconds: float) -> None:
        self.services = services
        self.tap = tap
        self.patience_seconds = patience_seconds
        self.currency = "USD"
        self.began_at = services.log.now()
        self.charge_ids: list[str] = []
        self.first_charge: Charge | None = None
        # Other runs may share the account, and a real ledger may adopt what it sees there.
        self.prefix = f"onceledger-check-{secrets.token_hex(4)}-"

    async def order(self, name: str, payment_method: str = "pm_card_visa", **more: Any) -> str:
        """Returns the charge's id."""
        request = NewCharge(
            reference=self.prefix + name,
            amount=AMOUNT,
            currency=self.currency,
            customer=ACTOR,
            payment_method=payment_method,
            description="onceledger check-provider",
            **more,
        )
        charge_id = (await self.services.payments.charge(CALLER, request)).view_as(ChargeView).id
        self.charge_ids.append(charge_id)
        return charge_id

    async def refund(self, charge_id: str, amount: int) -> None:
        answer = await self.services.payments.refund(CALLER, charge_id, NewRefund(amount=amount))
        refund_id = answer.view_as(RefundView).id
        charge = await self.until(charge_id, lambda c: c.refund_status(c.refund(refund_id)) != "pending", "verdict")
        if (status := charge.refund_status(refund := charge.refund(refund_id))) != "succeeded":
            raise Failed(f"The refund is {status}. {refund.failure.message if refund.failure else ''}")

    async def settle(self, charge_id: str, status: str) -> Charge:
        charge = await self.until(charge_id, lambda charge: charge.status != "pending", "verdict")
        if charge.status != status:
            why = [review.evidence for review in charge.reviews] + ([charge.failure.message] if charge.failure else [])
            raise Failed(" ".join([f"The charge is {charge.status}, not {status}.", *why]))
        return charge

    async def until(
        self, charge_id: str, reached: Callable[[Charge], object], awaited: str, refresh: bool = False
    ) -> Charge:
        """Does a worker's job here, so that each call belongs to one check. No webhook can reach this ledger."""
        payment, _ = await self.services.log.find(charge_id)

        async def work() -> object:
            if refresh:
                await self.services.payments.refresh(CALLER, charge_id)
            await advance(await self.services.processor_context(), Lease(payment.stream, 0), Random())
            return reached((await self.services.log.find(charge_id))[1])

        if not await self.eventually(work):
            raise Failed(f"No {awaited} came within {self.patience_seconds:g} seconds.")
        return (await self.services.log.find(charge_id))[1]

    async def eventually(self, attempt: Callable[[], Awaitable[object]]) -> bool:
        deadline, seconds = time.monotonic() + self.patience_seconds, 0.1
        while not await attempt():
            if any(isinstance(reply, Reply) and reply.status in errors.KEY_REFUSED for reply in self.tap.outcomes):
                raise Failed("The provider refused the key.")
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(seconds := min(seconds * 2, 3))
            if self.services.mode == "sandbox":
                await self.services.sandbox.tick(lambda _: asyncio.sleep(0))
        return True

    async def ask(self, request: Request) -> Reply:
        """Goes round the adapter, whose reading of the answers is among the things on trial."""
        await self.services.provider()
        for seconds in (*RETRY_SECONDS[:2], 0):
            reply = await self.tap.send(request, self.services.settings.provider_timeout)
            if isinstance(reply, Reply) and reply.status != 429 and reply.status < 500:
                return reply
            await asyncio.sleep(seconds)
        raise Failed(f"The provider did not answer{f' ({reply.cause})' if isinstance(reply, Unknown) else ''}.")

    async def read(self, path: str, **params: Any) -> Json:
        if (reply := await self.ask(Request("GET", f"/v1/{path}", params))).status != 200:
            raise Failed(f"Could not read /v1/{path}.")
        return reply.body

    async def listed(self, kind: str, charge: Charge) -> list[Json]:
        """Oldest first."""
        page = await self.read(kind, payment_intent=charge.provider_payment_id, limit=100)
        return list(page.get("data") or ())[::-1]
