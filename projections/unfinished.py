"""Payments that have a next step, found from the log alone, so that their work rows can be made again."""

from collections.abc import Sequence

from sqlalchemy import text

from ledger.domain import steps
from ledger.store.database import Database
from ledger.store.postgres import as_json
from projections.changes import Change

_PER_STATEMENT = 500

_RESTORE = text("SELECT restore_work(:rows)")


class Unfinished:
    def __init__(self) -> None:
        self._work: dict[str, tuple[int, steps.Lane]] = {}

    def note(self, changes: Sequence[Change]) -> None:
        for stream, payment in {c.recorded.stream: c.payment for c in changes if c.payment}.items():
            if lane := steps.lane(payment):
                self._work[stream] = payment.version, lane
            else:
                self._work.pop(stream, None)

    async def restore_work(self, database: Database) -> int:
        """Returns how many rows were missing or at the wrong version. The others keep their backoff."""
        rows = [{"subject": stream, "version": version, "lane": lane} for stream, (version, lane) in self._work.items()]
        restored = 0
        for start in range(0, len(rows), _PER_STATEMENT):
            restored += (await database.run(_RESTORE, {"rows": as_json(rows[start : start + _PER_STATEMENT])}))[0][0]
        return restored
