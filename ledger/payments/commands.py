"""The commands that shops and agents give: charge, capture, cancel, refund, refresh, resolve."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal

from ledger.controls.rules import Controls
from ledger.domain import commands, ids
from ledger.domain.decide import decide
from ledger.domain.observe.following import read_again
from ledger.domain.payment import Charge, Payment
from ledger.domain.refusals import Code, Refusal, invalid, not_found
from ledger.domain.text import holds_email, stored_name
from ledger.domain.values import Terms
from ledger.payments.recording import try_to_record
from ledger.payments.repository import PaymentRepository, payment_write
from ledger.payments.requests import Cancel, Capture, NewCharge, NewRefund, Resolution
from ledger.payments.sendable import require_sendable
from ledger.payments.views import charge_view, refund_view, review_view
from ledger.refund_limits.rules import why_not_theirs
from ledger.refund_limits.streams import RefundLimits, allowance_writes
from ledger.service.runner import Answer, Caller, Plan
from ledger.store.records import Write

_PRESENT_CUSTOMER_WAITS = timedelta(hours=1)

# Given a charge's id: the streams of the charges that it duplicates, by their ids, oldest first.
FindTwins = Callable[[str], Awaitable[dict[str, str]]]


class Payments:
    def __init__(
        self,
        log: PaymentRepository,
        controls: Callable[[], Awaitable[Controls]],
        why_inexpressible: Callable[[int, str], str | None],
        find_twins: FindTwins,
        refund_limits: RefundLimits,
    ) -> None:
        self._log = log
        self._controls = controls
        self._why_inexpressible = why_inexpressible
        self._find_twins = find_twins
        self._refund_limits = refund_limits

    async def charge(self, caller: Caller, request: NewCharge, lane: Literal["bulk"] | None = None) -> Answer:
        """A batch's charges wait in the `bulk` lane, where they delay no checkout."""
        stream = ids.payment_stream(request.reference)
        # Nearly every reference is new, so the first try assumes that and reads nothing. Its append checks the version.
        assume_new = not holds_email(request.reference)

        async def plan() -> Plan:
            nonlocal assume_new
            payment = Payment(stream) if assume_new else await self._log.load(stream)
            assume_new = False
            try:
                return await self._plan_charge(payment, request, lane)
            except Refusal as refusal:
                # Other code's open payment may have ended unannounced, and then the next request finds the order free.
                if refusal.code is Code.REFERENCE_IN_USE:
                    await try_to_record(self._log, caller.actor, payment, read_again(payment, self._log.now()))
                raise

        return await self._log.command(caller, plan)

    async def capture(self, caller: Caller, charge_id: str, request: Capture) -> Answer:
        command = commands.CaptureCharge(charge_id, request.amount, request.reason)
        return await self._change(caller, command, request.amount)

    async def cancel(self, caller: Caller, charge_id: str, request: Cancel) -> Answer:
        return await self._change(caller, commands.CancelCharge(charge_id, request.reason or "requested"))

    async def refresh(self, caller: Caller, charge_id: str) -> Answer:
        return await self._change(caller, commands.RefreshCharge(charge_id))

    async def refund(self, caller: Caller, charge_id: str, request: NewRefund) -> Answer:
        command = commands.RequestRefund(charge_id, caller.key or secrets.token_hex(16), **request.model_dump())

        async def plan() -> Plan:
            payment, charge = await self.find_charge(charge_id)
            self._require_expressible(request.amount, charge.currency)
            if request.reference and all(refund.reference != request.reference for refund in charge.refunds):
                _require_no_email(request.reference)
            homes = await self._find_twins(charge.id) if request.reason == "duplicate" else {}
            payments = await self._log.load_many(homes.values())
            payment = payments.get(payment.stream, payment)
            twins = tuple(payments[stream].charge(twin_id) for twin_id, stream in homes.items())
            refund_id, events = decide(payment, replace(command, charge_id=charge.id, twins=twins))
            if allowance := await self._refund_limits.allowance(caller.actor, self._log.now()):
                events += allowance.approvals_for(events, caller.actor)
            after, write = payment_write(payment, events, now := self._log.now(), caller.actor)
            charge = after.charge(charge.id)
            view = refund_view(charge, charge.refund(refund_id))
            # Two people may each be refunding one charge of a pair, so the twin that pays must not have changed.
            kept = next((payments[homes[twin.id]] for twin in twins if twin.can_be_kept), payment)
            writes = [write] if kept is payment else [write, Write(kept.stream, kept.version)]
            writes += allowance_writes(allowance)
            return Plan(writes, Answer.of(202 if events else 200, view, f"/v1/refunds/{refund_id}"), at=now)

        return await self._log.command(caller, plan)

    async def resolve(self, caller: Caller, review_id: str, request: Resolution, is_admin: bool = False) -> Answer:
        async def plan() -> Plan:
            payment, charge = await self._log.find(review_id, "review")
            review = next((review for review in charge.reviews if review.id == review_id), None)
            if review is None:
                raise not_found("review")
            if refusal := why_not_theirs(charge, review, caller.actor, is_admin, request.choice):
                raise refusal
            _, events = decide(payment, commands.ResolveReview(charge.id, review_id, request.choice, request.reason))
            after, write = payment_write(payment, events, now := self._log.now())
            charge = after.charge(charge.id)
            (review,) = (review for review in charge.reviews if review.id == review_id)
            return Plan([write], Answer.of(200, review_view(charge, review), f"/v1/charges/{charge.id}"), at=now)

        return await self._log.command(caller, plan)

    async def find_charge(self, charge_id: str) -> tuple[Payment, Charge]:
        """By our id or the provider's, and not by that of a refund or dispute. Go on with the charge's own `id`."""
        payment, charge = await self._log.find(charge_id)
        if charge_id not in (charge.id, charge.provider_payment_id, charge.provider_charge_id, charge.session_id):
            raise not_found("charge")
        return payment, charge

    async def _plan_charge(self, payment: Payment, request: NewCharge, lane: Literal["bulk"] | None) -> Plan:
        payer = await self._log.payer_token(request.email) if request.email else None
        controls = await self._controls()
        reference, now = request.reference, self._log.now()
        if not payment.charges:
            _require_no_email(reference)
        terms, flags = _terms(request, payment, payer, self._log.ledger_id, now), controls.flags_for(reference)
        self._require_expressible(terms.amount, terms.currency)
        command = commands.RequestCharge(self._log.ledger_id, reference, terms, now, flags, lane)
        charge_id, events = decide(payment, command)
        if events:
            require_sendable(terms)
        after, write = payment_write(payment, events, now)
        emails = {payer: request.email} if payer and request.email and events else {}
        return Plan([write], self._charge_answer(202 if events else 200, after, charge_id), emails, now)

    async def _change(
        self,
        caller: Caller,
        command: commands.CaptureCharge | commands.CancelCharge | commands.RefreshCharge,
        amount: int | None = None,
    ) -> Answer:
        async def plan() -> Plan:
            payment, charge = await self.find_charge(command.charge_id)
            self._require_expressible(amount, charge.currency)
            _, events = decide(payment, replace(command, charge_id=charge.id))
            after, write = payment_write(payment, events, self._log.now())
            return Plan([write], self._charge_answer(202, after, charge.id))

        return await self._log.command(caller, plan)

    def _charge_answer(self, status: int, payment: Payment, charge_id: str) -> Answer:
        view = charge_view(payment, payment.charge(charge_id), self._log.mode)
        return Answer.of(status, view, f"/v1/charges/{charge_id}")

    def _require_expressible(self, amount: int | None, currency: str) -> None:
        if amount is not None and (why := self._why_inexpressible(amount, currency)):
            raise invalid("amount", why, Code.AMOUNT_NOT_SUPPORTED)


def _require_no_email(new_reference: str) -> None:
    """A digest would not do: a shop must get its own reference back."""
    if holds_email(new_reference):
        raise invalid("reference", "must not hold an email address, which could never be erased from the log")


def _terms(request: NewCharge, payment: Payment, payer: str | None, ledger_id: str, now: datetime) -> Terms:
    present, customer = request.is_customer_present, stored_name(ledger_id, request.customer)
    if customer != request.customer and any(charge.terms.customer == request.customer for charge in payment.charges):
        customer = request.customer  # format 1 stored it as it came, and a repeat must have the same terms
    return Terms(
        amount=request.amount,
        currency=request.currency,
        customer=customer,
        provider_customer=request.provider_customer,
        payment_method=request.payment_method,
        payer=payer,
        description=request.description or None,
        metadata={stored_name(ledger_id, name): value for name, value in sorted((request.metadata or {}).items())},
        statement_descriptor_suffix=request.statement_descriptor_suffix,
        capture=request.capture,
        customer_present=present,
        save_payment_method=request.save_payment_method,
        return_url=request.return_url,
        expires_at=request.expires_at or (now + _PRESENT_CUSTOMER_WAITS if present else None),
    )
