"""The provider account that a ledger belongs to. Another's key would send new charges there, and strand open ones."""

from collections.abc import Awaitable, Callable

from sqlalchemy import select

from ledger.domain.events.charges import ChargeStarted
from ledger.domain.events.operations import Mode, ProviderAccountRecorded
from ledger.service.runner import until_won, utc_now
from ledger.store.postgres import PostgresStore
from ledger.store.records import Append, Write
from ledger.store.tables import events

_STREAM = "operations:account"
_ADVICE = "Use the key of the ledger's own account, or another database or data directory."


async def why_not_account(
    store: PostgresStore, mode: Mode, account_id: str, holds: Callable[[str], Awaitable[bool]]
) -> str | None:
    """The first account that a ledger meets is its own for good."""

    async def remembered() -> str | None:
        if history := await store.read_stream(_STREAM):
            return ProviderAccountRecorded.model_validate(history[0].decode()).account_id
        first = ProviderAccountRecorded(account_id=account_id)
        await store.append(Append([Write(_STREAM, 0, [first])], "onceledger", utc_now()))
        return None

    # A ledger may have charged before it could remember its account. Test data can be deleted, so that proves nothing.
    if mode == "live" and not await store.read_stream(_STREAM):
        payment_id = await _last_payment_id(store)
        if payment_id and not await holds(payment_id):
            return f"ONCELEDGER_STRIPE_API_KEY is for {account_id}, which lacks this ledger's {payment_id}. {_ADVICE}"
    if (own := await until_won(remembered)) != account_id:
        return f"This ledger belongs to {own}, and ONCELEDGER_STRIPE_API_KEY is for {account_id}. {_ADVICE}"
    return None


async def _last_payment_id(store: PostgresStore) -> str | None:
    started = select(events.c.data).where(events.c.type == ChargeStarted.stored_as[0])
    rows = await store.database.run(started.order_by(events.c.position.desc()).limit(1), timeout_seconds=600)
    return ChargeStarted.model_validate_json(rows[0].data).provider_payment_id if rows else None
