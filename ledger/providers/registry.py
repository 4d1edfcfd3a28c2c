"""The one way to a provider: no feature names Stripe's modules, and each takes what it needs from here."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import NamedTuple

from ledger.providers.interface import Provider
from ledger.providers.lists import RecordSource
from ledger.providers.stripe import webhooks
from ledger.providers.stripe.account import AccountGate, Judge
from ledger.providers.stripe.adapter import Stripe
from ledger.providers.stripe.export.notation import DateOrder, DecimalMark, Unit
from ledger.providers.stripe.export.reader import Export
from ledger.providers.stripe.lists import StripeRecords, dashboard_url
from ledger.providers.stripe.transport import Transport
from ledger.providers.stripe.units import why_inexpressible

__all__ = ["DateOrder", "DecimalMark", "Export", "Transport", "Unit", "dashboard_url", "webhooks", "why_inexpressible"]

# A provider that is away delays a start by no more than this.
_WAIT_FOR_ACCOUNT_SECONDS = 5


class Connection(NamedTuple):
    provider: Provider
    records: RecordSource
    gate: AccountGate | None


def open_transport(
    api_key: str, api_base: str | None, wait_turn: Callable[[str], Awaitable[None]], closing: AsyncExitStack
) -> Transport:
    # Imported on first use: aiohttp is slow to load, and most processes call no provider.
    from ledger.providers.stripe.client import StripeTransport

    transport = StripeTransport(api_key, api_base, wait_turn)
    closing.push_async_callback(transport.close)
    return transport


async def connect(transport: Transport, ledger_id: str, judge: Judge | None, timeout_seconds: float) -> Connection:
    """With a `judge`, no call is made until it has accepted the key's account."""
    gate = AccountGate(transport, judge, timeout_seconds) if judge else None
    if gate:
        await gate.check(min(timeout_seconds, _WAIT_FOR_ACCOUNT_SECONDS))
    stripe = Stripe(gate or transport, ledger_id)
    return Connection(stripe, StripeRecords(stripe, timeout_seconds, asyncio.sleep), gate)
