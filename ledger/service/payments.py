"""The commands that shops and agents give: charge, capture, cancel, refund, refresh, resolve."""

import secrets
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from ledger.domain import commands, ids
from ledger.domain.controls import Controls
from ledger.domain.decide import decide
from ledger.domain.payment import Charge, Payment
from ledger.domain.refusals import Code, invalid, not_found
from ledger.domain.values import Terms
from ledger.service.log import Answer, Caller, Log, Plan, payment_write
from ledger.service.requests import Cancel, Capture, NewCharge, NewRefund, Resolution
from ledger.service.views import charge_view, refund_view, review_view

_PRESENT_CUSTOMER_WAITS = timedelta(hours=1)


class Payments:
    def __init__(
        self,
        log: Log,
        controls: Callable[[], Awaitable[Controls]],
        why_inexpressible: Callable[[int, str], str | None],
    ) -> None:
        self._log = log
        self._controls = controls
        self._why_inexpressible = why_inexpressible

    async def charge(self, caller: Caller, request: NewCharge, bulk: bool = False) -> Answer:
        """A `bulk` charge waits in a lane of its own, so that a billing run delays no checkout."""
        stream = ids.payment_stream(request.reference)
        # Nearly every reference is new, so the first try assumes that and reads nothing.
        guesses = [Payment(stream)]

        async def plan() -> Plan:
            self._require_expressible(request.amount, request.currency)
            payment = guesses.pop() if guesses else await self._log.load(stream)
            payer = await self._log.payer_token(request.email) if request.email else None
            flags = (await self._controls()).flags_for(request.reference)
            now = self._log.now()
            terms = _terms(request, payer, now)
            charge_id, events = decide(
                payment, commands.RequestCharge(self._log.ledger_id, request.reference, terms, now, flags)
            )
            after, write = payment_write(payment, events, now)
            if bulk and write.lane == "charges":
                write = write._replace(lane="bulk")
            emails = {payer: request.email} if payer and request.email and events else {}
            return Plan([write], _charge_answer(202 if events else 200, after, charge_id), emails, now)

        return await self._log.command(caller, plan)

    async def capture(self, caller: Caller, charge_id: str, request: Capture) -> Answer:
        return await self._change(caller, commands.CaptureCharge(charge_id, request.amount), request.amount)

    async def cancel(self, caller: Caller, charge_id: str, request: Cancel) -> Answer:
        return await self._change(caller, commands.CancelCharge(charge_id, request.reason or "requested"))

    async def refresh(self, caller: Caller, charge_id: str) -> Answer:
        return await self._change(caller, commands.RefreshCharge(charge_id))

    async def refund(self, caller: Caller, charge_id: str, request: NewRefund) -> Answer:
        command = commands.RequestRefund(charge_id, caller.key or secrets.token_hex(16), **request.model_dump())

        async def plan() -> Plan:
            payment, charge = await self.find_charge(charge_id)
            self._require_expressible(request.amount, charge.currency)
            refund_id, events = decide(payment, command)
            after, write = payment_write(payment, events, now := self._log.now())
            charge = after.charge(charge_id)
            view = refund_view(charge, charge.refund(refund_id))
            return Plan([write], Answer.of(202 if events else 200, view, f"/v1/refunds/{refund_id}"), at=now)

        return await self._log.command(caller, plan)

    async def resolve(self, caller: Caller, review_id: str, request: Resolution) -> Answer:
        async def plan() -> Plan:
            payment, charge = await self._log.find(review_id, "review")
            if all(review.id != review_id for review in charge.reviews):
                raise not_found("review")
            _, events = decide(payment, commands.ResolveReview(charge.id, review_id, request.choice, request.reason))
            after, write = payment_write(payment, events, now := self._log.now())
            charge = after.charge(charge.id)
            (review,) = (review for review in charge.reviews if review.id == review_id)
            return Plan([write], Answer.of(200, review_view(charge, review), f"/v1/charges/{charge.id}"), at=now)

        return await self._log.command(caller, plan)

    async def find_charge(self, charge_id: str) -> tuple[Payment, Charge]:
        payment, charge = await self._log.find(charge_id)
        if charge.id != charge_id:
            raise not_found("charge")
        return payment, charge

    async def _change(
        self,
        caller: Caller,
        command: commands.CaptureCharge | commands.CancelCharge | commands.RefreshCharge,
        amount: int | None = None,
    ) -> Answer:
        async def plan() -> Plan:
            payment, charge = await self.find_charge(command.charge_id)
            self._require_expressible(amount, charge.currency)
            after, write = payment_write(payment, decide(payment, command).events, self._log.now())
            return Plan([write], _charge_answer(202, after, charge.id))

        return await self._log.command(caller, plan)

    def _require_expressible(self, amount: int | None, currency: str) -> None:
        if amount is not None and (why := self._why_inexpressible(amount, currency)):
            raise invalid("amount", why, Code.AMOUNT_NOT_SUPPORTED)


def _charge_answer(status: int, payment: Payment, charge_id: str) -> Answer:
    return Answer.of(status, charge_view(payment, payment.charge(charge_id)), f"/v1/charges/{charge_id}")


def _terms(request: NewCharge, payer: str | None, now: datetime) -> Terms:
    present = request.is_customer_present
    return Terms(
        amount=request.amount,
        currency=request.currency,
        customer=request.customer,
        provider_customer=request.provider_customer,
        payment_method=request.payment_method,
        payer=payer,
        description=request.description or None,
        metadata=dict(sorted((request.metadata or {}).items())),
        statement_descriptor_suffix=request.statement_descriptor_suffix,
        capture=request.capture,
        customer_present=present,
        save_payment_method=request.save_payment_method,
        return_url=request.return_url,
        expires_at=request.expires_at or (now + _PRESENT_CUSTOMER_WAITS if present else None),
    )
