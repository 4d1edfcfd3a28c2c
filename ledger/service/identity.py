"""Which ledger this is, and whether its money is real."""

import secrets
from collections.abc import Iterable
from typing import NamedTuple

from ledger.domain.events.operations import LedgerOpened, Mode, ModeChosen
from ledger.service.runner import utc_now
from ledger.store.records import Append, Recorded, Store, Write
from ledger.store.schema import UnusableDatabase

LEDGER_STREAM = "operations:ledger"


class Identity(NamedTuple):
    ledger_id: str
    mode: Mode | None  # None until the ledger first meets a provider


async def open_ledger(store: Store) -> Identity:
    """The first caller draws the id."""
    while not (history := await store.read_stream(LEDGER_STREAM)):
        opened = LedgerOpened(ledger_id=f"ldg_{secrets.token_hex(12)}")
        await store.append(Append([Write(LEDGER_STREAM, 0, [opened])], "onceledger", utc_now()))
    return identity_in(history)


def identity_in(history: Iterable[Recorded]) -> Identity:
    identity = Identity("", None)
    for recorded in history:
        match recorded.decode():
            case LedgerOpened(ledger_id=ledger_id):
                identity = identity._replace(ledger_id=ledger_id)
            case ModeChosen(mode=mode):
                identity = identity._replace(mode=mode)
    return identity


async def require_mode(store: Store, mode: Mode) -> None:
    """Play money and real money never share a log."""
    while (chosen := (await open_ledger(store)).mode) is None:
        await store.append(Append([Write(LEDGER_STREAM, 1, [ModeChosen(mode=mode)])], "onceledger", utc_now()))
    if chosen != mode:
        raise UnusableDatabase(
            f"This is a {chosen} ledger, and ONCELEDGER_STRIPE_API_KEY would run it as {mode}. "
            "Use another database or data directory."
        )
