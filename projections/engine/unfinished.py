"""Payments and cleanups that have a next step, found from the log alone, so that their work rows can be made again."""

from collections.abc import Sequence

from sqlalchemy import text

from ledger.cleanups.rules import CLEANUP_PREFIX
from ledger.cleanups.streams import CLEANUPS
from ledger.domain import steps
from ledger.domain.payment import Payment
from ledger.store.postgres import PostgresStore, as_json
from projections.engine.changes import Change

# Appends wait while a statement runs.
_PER_STATEMENT = 500

_RESTORE = text("SELECT restore_work(:rows)")


class Unfinished:
    def __init__(self) -> None:
        self._work: dict[str, tuple[int, steps.Lane]] = {}
        self._cleanups: set[str] = set()

    def note(self, changes: Sequence[Change]) -> None:
        latest: dict[str, Payment | None] = {change.recorded.stream: change.payment for change in changes}
        for stream, payment in latest.items():
            if payment is None:
                if stream.startswith(CLEANUP_PREFIX):
                    self._cleanups.add(stream)
            elif lane := steps.lane(payment):
                self._work[stream] = payment.version, lane
            else:
                self._work.pop(stream, None)

    async def restore_work(self, store: PostgresStore) -> int:
        """Returns how many rows were missing or at the wrong version. The others keep their backoff."""
        for stream in self._cleanups:
            if (cleanup := await CLEANUPS.load(store, stream)) and cleanup.lane:
                self._work[stream] = cleanup.version, cleanup.lane
        rows = [{"subject": stream, "version": version, "lane": lane} for stream, (version, lane) in self._work.items()]
        restored = 0
        for start in range(0, len(rows), _PER_STATEMENT):
            ((count,),) = await store.database.run(_RESTORE, {"rows": as_json(rows[start : start + _PER_STATEMENT])})
            restored += count
        return restored
