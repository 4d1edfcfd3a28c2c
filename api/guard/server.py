"""The guard, built from the settings and served on its own port."""

import asyncio
import socket
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial

import structlog

from api.guard.app import GuardApp
from api.http.server import serve_app
from api.settings import PREFIX, BadSetting, reveal
from api.wiring import Services
from ledger.domain.refusals import Refusal
from ledger.guard.guard import Guard
from ledger.guard.params import GuardRules
from ledger.guard.run import GuardContext
from ledger.guard.tables import read_secret
from ledger.guard.tally import CallTally
from ledger.providers.interface import Unknown
from ledger.providers.stripe.account import AccountGate
from ledger.providers.stripe.client import StripeTransport
from ledger.providers.stripe.transport import RawReply, RawRequest
from ledger.service.account import own_account, why_not_account
from ledger.store.tail import wait_for
from projections.duplicates.twins import find_twins

logger = structlog.get_logger()

_SAVE_SECONDS = 1
_WAIT_FOR_ACCOUNT_SECONDS = 5


class _OwnAccount:
    """Forwards nothing until the key is known to be of the ledger's own account."""

    def __init__(self, transport: StripeTransport, gate: AccountGate | None) -> None:
        self._transport, self._gate = transport, gate

    async def forward(self, request: RawRequest, timeout_seconds: float) -> RawReply | Unknown:
        trouble = await self._gate.check(timeout_seconds) if self._gate else None
        return trouble or await self._transport.forward(request, timeout_seconds)


async def open_guard(services: Services, closing: AsyncExitStack) -> Guard:
    """Refuses a key of another account than the ledger's."""
    settings, processor = services.settings, await services.processor_context()
    api_key, api_base = reveal(settings.guard_stripe_key or settings.stripe_api_key), reveal(settings.stripe_api_base)
    is_sandbox = api_key is None
    if api_key is None:
        api_key, api_base = services.sandbox.api_key, await services.sandbox.listen()
    # Only the look at the account waits for a turn. A shop's own calls were never throttled, and are not now.
    transport = StripeTransport(api_key, api_base, services.throttle.wait_turn)
    closing.push_async_callback(transport.close)
    judge = partial(why_not_account, services.store, settings.mode)
    gate = None if is_sandbox else AccountGate(transport, judge, settings.provider_timeout)
    if gate and await gate.check(_WAIT_FOR_ACCOUNT_SECONDS) and gate.objection:
        name = "GUARD_STRIPE_KEY" if settings.guard_stripe_key else "STRIPE_API_KEY"
        raise BadSetting(gate.objection.replace(f"{PREFIX}STRIPE_API_KEY", PREFIX + name))
    rules = GuardRules(
        "enforce" if settings.guard == "enforce" else "watch",
        await read_secret(services.database),
        settings.reference_key,
        settings.guard_ignore,
        settings.guard_allow,
        await own_account(services.store),
    )
    twins = partial(find_twins, services.reader)
    return Guard(GuardContext(processor, _OwnAccount(transport, gate), rules, asyncio.sleep, twins))


async def serve_guard(services: Services, listener: socket.socket, stop: asyncio.Event) -> None:
    async with AsyncExitStack() as closing:
        guard = await open_guard(services, closing)
        await services.keys.load()
        tally = CallTally(services.database, guard.context.rules.mode)
        app = GuardApp(guard, services.keys, services.refund_limits, tally)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_keep_up(services, app, tally, stop))
            await serve_app(app, listener, stop)
        with suppress(Refusal):
            await tally.save(services.log.now())


async def _keep_up(services: Services, app: GuardApp, tally: CallTally, stop: asyncio.Event) -> None:
    while not stop.is_set():
        await wait_for(stop, _SAVE_SECONDS)
        try:
            await tally.save(services.log.now())
            context = app.guard.context
            # Stripe may have been away at the start.
            is_unknown = context.rules.account_id is None and services.mode != "sandbox"
            if is_unknown and (account_id := await own_account(services.store)):
                app.guard = Guard(replace(context, rules=replace(context.rules, account_id=account_id)))
        except Refusal:
            pass  # the counts wait in memory until the database is back
        except Exception:
            logger.exception("chore_failed", chore="count_guard_calls")  # the report must never close the port
