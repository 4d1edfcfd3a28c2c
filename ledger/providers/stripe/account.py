"""No call goes to Stripe until the key is known to be of the ledger's own account."""

import asyncio
import re
from collections.abc import Awaitable, Callable

import structlog

from ledger.providers.interface import Permit, Unknown, Withheld
from ledger.providers.stripe import errors, params, reading
from ledger.providers.stripe.transport import Reply, Request, Transport

logger = structlog.get_logger()

READ_ACCOUNT = Request("GET", "/v1/account", {})
# Stripe names the account even as it refuses to show it.
_NAMED_ACCOUNT = re.compile(r"\bon account .(acct_\w+)")

# Given the key's account, and a way to ask whether that holds a payment: why the ledger may not use it, if it may not.
Judge = Callable[[str, Callable[[str], Awaitable[bool]]], Awaitable[str | None]]


class _Away(Exception):
    def __init__(self, unknown: Unknown) -> None:
        self.unknown = Unknown(unknown.cause)  # it says nothing of the key of the call that waited for it


class AccountGate:
    """A `Transport` that reads the account before its first call."""

    def __init__(self, transport: Transport, judge: Judge, timeout_seconds: float) -> None:
        self._transport = transport
        self._judge = judge
        self._timeout_seconds = timeout_seconds
        self._checking: asyncio.Task[Unknown | None] | None = None
        self._is_open = False
        self.objection: str | None = None

    async def send(
        self, request: Request, timeout_seconds: float, permit: Permit | None = None
    ) -> Reply | Unknown | Withheld:
        if not self._is_open and (trouble := await self.check(self._timeout_seconds)):
            return trouble
        return await self._transport.send(request, timeout_seconds, permit)

    async def check(self, timeout_seconds: float) -> Unknown | None:
        """Why no call may go yet. Calls that arrive together share one look."""
        if self._is_open:
            return None
        if self.objection:
            return Unknown(f"other_account: {self.objection}")
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check(timeout_seconds))
        return await asyncio.shield(self._checking)

    async def _check(self, timeout_seconds: float) -> Unknown | None:
        async def holds(payment_id: str) -> bool:
            look = Request("GET", params.object_path("payment_intents", payment_id), {})
            return (await self._read(look, timeout_seconds)).status != 404

        try:
            if account_id := _account_in(await self._read(READ_ACCOUNT, timeout_seconds)):
                self.objection = await self._judge(account_id, holds)
        except _Away as away:
            return away.unknown
        if self.objection:
            logger.error("provider_account_differs", detail=self.objection)
        self._is_open = not self.objection
        return await self.check(timeout_seconds)

    async def _read(self, request: Request, timeout_seconds: float) -> Reply:
        reply = await self._transport.send(request, timeout_seconds)
        assert not isinstance(reply, Withheld)
        if isinstance(reply, Unknown):
            raise _Away(reply)
        if reply.status not in (200, 400, 403, 404, 405):
            raise _Away(errors.no_verdict(reply))
        return reply


def _account_in(reply: Reply) -> str | None:
    if reply.status == 200 and (account_id := reading.text(reply.body, "id")):
        return account_id
    message = errors.message_of(reply)
    logger.warning("provider_account_unreadable", status=reply.status, detail=message)
    return named[1] if (named := _NAMED_ACCOUNT.search(message)) else None
