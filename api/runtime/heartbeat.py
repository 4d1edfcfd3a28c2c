"""What each role does every few seconds, however many charges flow: look at the database, and say how it is."""

import asyncio
import time
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import Executable, delete, func
from sqlalchemy.dialects.postgresql import insert

from api.runtime.clocks import DATABASE, ClockWatch
from api.runtime.vitals import Vitals
from api.wiring import Services
from ledger.processor.backoff import LEASE_AFTER_ERROR_SECONDS
from ledger.store.database import AnyRow, DatabaseUnavailable
from ledger.store.standby import watch_standby
from ledger.store.tables import heartbeats
from ledger.store.tail import wait_for

_BEAT_SECONDS = 2
_SHORTEN_SECONDS = 5
# A process that was killed is shown as silent for this long.
_REMEMBERED = timedelta(minutes=10)
_FAREWELL_SECONDS = 1

_FORGET = delete(heartbeats).where(~heartbeats.c.seen_at.between(func.now() - _REMEMBERED, func.now() + _REMEMBERED))


class Heartbeat:
    def __init__(self, vitals: Vitals) -> None:
        self._vitals = vitals
        self._clocks = ClockWatch()

    async def keep_beating(self, services: Services, stop: asyncio.Event) -> None:
        await _run(services, _FORGET)
        while not stop.is_set():
            await self._beat(services)
            await watch_standby(services.database)
            await wait_for(stop, _BEAT_SECONDS)
        is_ours = (heartbeats.c.instance == self._vitals.instance) & (heartbeats.c.role == self._vitals.role)
        with suppress(DatabaseUnavailable):
            await _run(services, delete(heartbeats).where(is_ours), _FAREWELL_SECONDS)

    async def shorten_waits(self, services: Services, stop: asyncio.Event) -> None:
        """Keeps a clock that was set back from delaying work and webhooks."""
        while not stop.is_set():
            if went_back := await services.store.shorten_waits(LEASE_AFTER_ERROR_SECONDS):
                # Perhaps while no process was running to see it.
                self._clocks.note_unless_known(time.monotonic(), DATABASE, -went_back.total_seconds())
            await wait_for(stop, _SHORTEN_SECONDS)

    async def _beat(self, services: Services) -> None:
        vitals, full, began = self._vitals, await services.store.disk_full(), time.monotonic()
        news = {
            "seen_at": func.now(),
            "restarts": vitals.restarts,
            "trouble": " ".join([*vitals.troubles(), *([full.what] if full else [])]) or None,
            "clock": self._clocks.trouble(began),
        }
        row = insert(heartbeats).values(instance=vitals.instance, role=vitals.role, **news)
        beat = row.on_conflict_do_update(index_elements=heartbeats.primary_key, set_=news)
        ((seen_at,),) = await _run(services, beat.returning(heartbeats.c.seen_at))
        machine_time = time.time()
        self._clocks.note(began, time.monotonic(), seen_at.timestamp(), machine_time)


async def _run(services: Services, statement: Executable, timeout_seconds: float = 10) -> list[AnyRow]:
    async with services.database.connect(timeout_seconds, needs_standby=False) as connection:
        result = await connection.execute(statement)
        return list(result) if result.returns_rows else []
