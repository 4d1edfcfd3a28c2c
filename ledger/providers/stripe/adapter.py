"""The provider interface on Stripe: create an intent, let the caller commit its id, then confirm it.

An intent succeeds at most once, for ever. An idempotency key promises that for only a day.
"""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from ledger.domain.payment import Charge, Refund
from ledger.domain.provider_states import DisputeReport, PaymentReport, RefundReport, SessionReport
from ledger.providers.interface import (
    Created,
    Found,
    PaymentOutcome,
    Permit,
    ProviderRejected,
    RefundOutcome,
    Unknown,
    Withheld,
)
from ledger.providers.stripe import errors, params, reading
from ledger.providers.stripe.transport import Json, Reply, Request, Transport

Report = TypeVar("Report")

# Stripe keeps a key for at least a day. Looking this far back leaves a wide margin.
_KEY_MEMORY = timedelta(days=31)
# A charge's key is renewed while Stripe errs, and an intent made under an earlier one may be the one that paid.
_BEFORE_ITS_INTENT = timedelta(days=1)

ENDLESS_LIST = "endless_list"


class IncompleteList(Exception):
    """A page went missing, so the list proves nothing."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


class Stripe:
    def __init__(self, transport: Transport, ledger_id: str) -> None:
        self._transport = transport
        self._ledger_id = ledger_id

    async def create(self, charge: Charge, timeout_seconds: float) -> Created | Found | ProviderRejected | Unknown:
        reply = await self._fetch(params.create(charge, self._ledger_id), timeout_seconds)
        if isinstance(reply, Unknown):
            return reply
        if errors.error_of(reply).get("type") == "idempotency_error":
            return await self._find_forgotten(charge, timeout_seconds)
        outcome = _interpret(reply, reading.read_intent)
        return Created(outcome, reply.replayed) if isinstance(outcome, PaymentReport) else outcome

    async def confirm(self, charge: Charge, timeout_seconds: float, permit: Permit) -> PaymentOutcome:
        return await self._change_intent(params.confirm(charge), timeout_seconds, permit)

    async def capture(self, charge: Charge, timeout_seconds: float, permit: Permit) -> PaymentOutcome:
        return await self._change_intent(params.capture(charge), timeout_seconds, permit)

    async def cancel(self, charge: Charge, timeout_seconds: float) -> PaymentOutcome:
        return await self._change_intent(params.cancel(charge), timeout_seconds, None)

    async def refund(self, charge: Charge, refund: Refund, timeout_seconds: float, permit: Permit) -> RefundOutcome:
        reply = await self._transport.send(params.refund(charge, refund, self._ledger_id), timeout_seconds, permit)
        return _interpret(reply, reading.read_refund) if isinstance(reply, Reply) else reply

    async def read_payment(
        self, payment_id: str | None, charge_id: str | None, timeout_seconds: float
    ) -> PaymentReport | ProviderRejected | Unknown:
        if payment_id:
            request = Request("GET", params.object_path("payment_intents", payment_id), params.WITH_CHARGE)
        else:
            request = Request("GET", params.object_path("charges", charge_id), {})
        reply = await self._fetch(request, timeout_seconds)
        if isinstance(reply, Unknown):
            return reply
        outcome = _interpret(reply, reading.read_intent if payment_id else reading.read_charge)
        if (
            isinstance(outcome, PaymentReport)
            and outcome.state == "authorized"
            and outcome.payment_id
            and not payment_id
        ):
            # A hold's charge looks the same once the hold has been released. Only its intent tells.
            return await self.read_payment(outcome.payment_id, None, timeout_seconds)
        # Only a 404 says that there is no such payment.
        return errors.no_verdict(reply) if isinstance(outcome, ProviderRejected) and reply.status != 404 else outcome

    async def read_session(self, session_id: str, timeout_seconds: float) -> SessionReport | ProviderRejected | Unknown:
        reply = await self.read(params.object_path("checkout/sessions", session_id), {}, (404,), timeout_seconds)
        return reply if isinstance(reply, Unknown) else _interpret(reply, reading.read_session)

    async def expire_session(self, session_id: str, timeout_seconds: float) -> None:
        path = params.object_path("checkout/sessions", session_id)
        await self._fetch(Request("POST", f"{path}/expire", {}), timeout_seconds)

    async def list_refunds(self, charge: Charge, timeout_seconds: float) -> Sequence[RefundReport] | Unknown:
        return await self._list_all("refunds", params.belonging_to(charge), reading.read_refund, timeout_seconds)

    async def list_disputes(self, charge: Charge, timeout_seconds: float) -> Sequence[DisputeReport] | Unknown:
        return await self._list_all("disputes", params.belonging_to(charge), reading.read_dispute, timeout_seconds)

    async def customer_action(self, charge: Charge, timeout_seconds: float) -> dict[str, Any] | Unknown | None:
        path = params.object_path("payment_intents", charge.provider_payment_id)
        reply = await self.read(path, {}, (), timeout_seconds)
        if isinstance(reply, Unknown):
            return reply
        if reply.body.get("status") != "requires_action":
            return None
        return {name: reply.body.get(name) for name in ("client_secret", "next_action")}

    async def read(self, path: str, query: Json, missing: Collection[int], timeout_seconds: float) -> Reply | Unknown:
        """The statuses in `missing` say that there is nothing to be had. Any other error says nothing."""
        reply = await self._fetch(Request("GET", path, query), timeout_seconds)
        return reply if isinstance(reply, Unknown) or reply.status in (200, *missing) else errors.no_verdict(reply)

    async def pages(self, kind: str, filters: Json, timeout_seconds: float) -> AsyncIterator[list[Json]]:
        """Newest first. Raises `IncompleteList` unless every page arrives."""
        query, cursors = filters | {"limit": 100}, {filters.get("starting_after")}
        while True:
            reply = await self.read(f"/v1/{kind}", query, (), timeout_seconds)
            if isinstance(reply, Unknown):
                raise IncompleteList(reply.cause)
            page, cursor = _read_page(reply.body)
            if cursor and cursor in cursors:
                raise IncompleteList(ENDLESS_LIST)
            yield page
            if cursor is None:
                return
            cursors.add(cursor)
            query = query | {"starting_after": cursor}

    async def _fetch(self, request: Request, timeout_seconds: float) -> Reply | Unknown:
        reply = await self._transport.send(request, timeout_seconds)
        return Unknown("withheld") if isinstance(reply, Withheld) else reply

    async def _change_intent(self, request: Request, timeout_seconds: float, permit: Permit | None) -> PaymentOutcome:
        reply = await self._transport.send(request, timeout_seconds, permit)
        if not isinstance(reply, Reply):
            return reply
        error = errors.error_of(reply)
        if reply.status == 402 and isinstance(error.get("payment_intent"), dict):
            report = _interpret(Reply(200, error["payment_intent"]), reading.read_intent)
            if isinstance(report, PaymentReport) and report.state == "declined":
                return report._replace(failure=reading.read_failure(error))
        return _interpret(reply, reading.read_intent)

    async def _list_all(
        self, kind: str, filters: Json, read: Callable[[Json], Report | None], timeout_seconds: float
    ) -> Sequence[Report] | Unknown:
        """Oldest first, and without those of which `read` makes nothing."""
        try:
            pages = self.pages(kind, filters, timeout_seconds)
            return [report async for page in pages for report in map(read, page) if report][::-1]
        except IncompleteList as gap:
            return Unknown(gap.cause)
        except reading.Unreadable:
            return Unknown("unreadable_answer")

    async def _find_forgotten(self, charge: Charge, timeout_seconds: float) -> Found | Unknown:
        """Search lags behind and lists do not, so this pages back until a day before the charge's earliest intent."""
        since = int((charge.created_at - _KEY_MEMORY).timestamp())
        filters = {"created": {"gte": since}, "expand": ["data.latest_charge"]}
        reports, enough = [], None
        try:
            async for page in self.pages("payment_intents", filters, timeout_seconds):
                for intent in page:
                    tag = reading.read_tag(intent, "charge")
                    if tag and (tag.ledger_id, tag.reference) == (self._ledger_id, charge.reference):
                        reports.append(reading.read_intent(intent))
                        if tag.subject_id == charge.id and (made_at := reading.read_time(intent)):
                            enough = made_at - _BEFORE_ITS_INTENT
                if enough and page and (reached := reading.read_time(page[-1])) and reached < enough:
                    break
        except IncompleteList as gap:
            return Unknown(gap.cause)
        except reading.Unreadable:
            return Unknown("unreadable_answer")
        return Found(reports[::-1])


def _read_page(body: Json) -> tuple[list[Json], str | None]:
    """The objects, and the id to go on after. Only a page that says so is the last."""
    page, has_more = body.get("data"), body.get("has_more")
    if not isinstance(page, list) or not all(isinstance(found, dict) for found in page):
        raise IncompleteList("unreadable_answer")
    if has_more is False:
        return page, None
    if has_more is not True or not page or not (cursor := reading.text(page[-1], "id")):
        raise IncompleteList("list_cut_short")
    return page, cursor


def _interpret(reply: Reply, read: Callable[[Json], Report]) -> Report | ProviderRejected | Unknown:
    if reply.status == 200:
        try:
            return read(reply.body)
        except reading.Unreadable:
            return Unknown("unreadable_answer")
    error = errors.error_of(reply)
    if error.get("type") == "idempotency_error" and reply.status != 409:
        return Unknown("key_reused", key_spent=True)
    return ProviderRejected(reading.read_failure(error)) if errors.is_refusal(reply) else errors.no_verdict(reply)
