"""Which ledger this is, and whether its money is real."""

import secrets
from collections.abc import Iterable
from typing import NamedTuple

from ledger.domain.events.base import Event
from ledger.domain.events.operations import SERVICE_ACTOR, LedgerOpened, Mode, ModeChosen
from ledger.service.aggregate import Aggregate
from ledger.store.records import Recorded, Store
from ledger.store.schema import UnusableDatabase

LEDGER_STREAM = "operations:ledger"


class Identity(NamedTuple):
    ledger_id: str = ""
    mode: Mode | None = None  # None until the ledger first meets a provider


def _evolve(identity: Identity, event: Event, _: Recorded) -> Identity:
    match event:
        case LedgerOpened():
            return identity._replace(ledger_id=event.ledger_id)
        case ModeChosen():
            return identity._replace(mode=event.mode)
    return identity


_IDENTITY = Aggregate(lambda _: Identity(), _evolve)


def identity_in(history: Iterable[Recorded]) -> Identity:
    return _IDENTITY.fold(Identity(), history)


async def open_ledger(store: Store) -> Identity:
    """The first caller draws the id."""
    opened = LedgerOpened(ledger_id=f"ldg_{secrets.token_hex(12)}")
    return await _IDENTITY.change(store, LEDGER_STREAM, SERVICE_ACTOR, lambda own: [] if own.ledger_id else [opened])


async def require_mode(store: Store, mode: Mode) -> None:
    """Play money and real money never share a log."""
    await open_ledger(store)
    first = ModeChosen(mode=mode)
    _, chosen = await _IDENTITY.change(store, LEDGER_STREAM, SERVICE_ACTOR, lambda own: [] if own.mode else [first])
    if chosen != mode:
        raise UnusableDatabase(
            f"This is a {chosen} ledger, and ONCELEDGER_STRIPE_API_KEY would run it as {mode}. "
            "Use another database or data directory."
        )
