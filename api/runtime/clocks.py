"""Noticing a clock that jumps, by comparing it with the monotonic one, which cannot."""

from datetime import timedelta

import structlog

from api.presenting.labels import span

logger = structlog.get_logger()

_JUMP_SECONDS = 5
_APART_SECONDS = 30
_SHOWN_SECONDS = 900

DATABASE, MACHINE = "database", "machine"


class ClockWatch:
    def __init__(self) -> None:
        self._offsets: dict[str, tuple[float, float]] = {}  # the least and the most that each can be
        self._last_jump: tuple[float, str] | None = None
        self._apart_seconds = 0.0

    def note(self, began: float, ended: float, database_time: float, machine_time: float) -> None:
        """Both clocks were read between the monotonic times `began` and `ended`, so a slow answer is no jump."""
        for clock, reading in ((MACHINE, machine_time), (DATABASE, database_time)):
            least, most = now = reading - ended, reading - began
            was_least, was_most = self._offsets.get(clock, now)
            self._offsets[clock] = now
            if least - was_most > _JUMP_SECONDS or was_least - most > _JUMP_SECONDS:
                self._note_jump(ended, clock, (least + most - was_least - was_most) / 2)
        self._apart_seconds = abs(database_time - machine_time) - (ended - began)

    def note_unless_known(self, now: float, clock: str, seconds: float) -> None:
        if abs(seconds) > _JUMP_SECONDS and not self._recent_jump(now):
            self._note_jump(now, clock, seconds)

    def trouble(self, now: float) -> str | None:
        said = self._recent_jump(now)
        if self._apart_seconds > _APART_SECONDS:
            said.append(f"The database's clock and a machine's are about {_span(self._apart_seconds)} apart.")
        return " ".join(said) or None

    def _recent_jump(self, now: float) -> list[str]:
        return [self._last_jump[1]] if self._last_jump and now - self._last_jump[0] < _SHOWN_SECONDS else []

    def _note_jump(self, now: float, clock: str, seconds: float) -> None:
        logger.error("clock_jumped", clock=clock, seconds=round(seconds))
        way = "forward" if seconds > 0 else "back"
        self._last_jump = now, f"The {clock}'s clock jumped {way} by about {_span(seconds)}."


def _span(seconds: float) -> str:
    """Rounded, so that every role says it in the same words."""
    return span(timedelta(seconds=round(seconds / 60) * 60 if abs(seconds) > 120 else round(seconds)))
