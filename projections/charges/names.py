"""Finding a customer or a reference by what the shop calls it, when the log holds only a digest of that."""

from sqlalchemy import select

from ledger.domain.events.operations import LedgerOpened
from ledger.domain.text import holds_email, stored_names
from ledger.store.tables import events
from projections.engine.reader import Snapshot


async def ledger_id(snapshot: Snapshot) -> str:
    ((opened,),) = await snapshot.rows(select(events.c.data).where(events.c.position == 1))
    return LedgerOpened.model_validate_json(opened).ledger_id


async def as_stored(snapshot: Snapshot, name: str) -> set[str]:
    return stored_names(await ledger_id(snapshot), name) if holds_email(name) else {name}
