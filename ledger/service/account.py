"""The provider account that a ledger belongs to. Another's key would send new charges there, and strand open ones."""

from collections.abc import Awaitable, Callable

from sqlalchemy import select

from ledger.domain.events.charges import ChargeStarted
from ledger.domain.events.operations import SERVICE_ACTOR, Mode, ProviderAccountRecorded
from ledger.service.aggregate import Aggregate
from ledger.store.postgres import PostgresStore
from ledger.store.tables import events

_STREAM = "operations:account"
_ACCOUNT = Aggregate[str | None](lambda _: None, lambda own, event, _: own or event.account_id)
_ADVICE = "Use the key of the ledger's own account, or another database or data directory."


async def own_account(store: PostgresStore) -> str | None:
    return await _ACCOUNT.load(store, _STREAM)


async def why_not_account(
    store: PostgresStore, mode: Mode, account_id: str, holds: Callable[[str], Awaitable[bool]]
) -> str | None:
    """The first account that a ledger meets is its own for good."""
    # A ledger may have charged before it could remember its account. Test data can be deleted, so that proves nothing.
    if mode == "live" and not await own_account(store):
        payment_id = await _last_payment_id(store)
        if payment_id and not await holds(payment_id):
            return f"ONCELEDGER_STRIPE_API_KEY is for {account_id}, which lacks this ledger's {payment_id}. {_ADVICE}"
    first = ProviderAccountRecorded(account_id=account_id)
    own = await _ACCOUNT.change(store, _STREAM, SERVICE_ACTOR, lambda own: [] if own else [first])
    if own != account_id:
        return f"This ledger belongs to {own}, and ONCELEDGER_STRIPE_API_KEY is for {account_id}. {_ADVICE}"
    return None


async def _last_payment_id(store: PostgresStore) -> str | None:
    started = select(events.c.data).where(events.c.type == ChargeStarted.stored_as[0])
    rows = await store.database.run(started.order_by(events.c.position.desc()).limit(1), timeout_seconds=600)
    return ChargeStarted.model_validate_json(rows[0].data).provider_payment_id if rows else None
