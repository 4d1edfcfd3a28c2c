"""How a role is doing, as its own process knows: which chores fail, and which have stopped coming round."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

# A round waits for a few statements at most, each with a limit of a minute or less.
STALLED_SECONDS = 300
# A chore that keeps failing does so more often than this.
_FAILING_SECONDS = 10

_on_progress: ContextVar[Callable[[], None]] = ContextVar("on_progress")


def note_progress() -> None:
    """A chore that has called this once must go on calling it, or its role is restarted."""
    _on_progress.get()()


@dataclass(slots=True)
class Vitals:
    role: str
    instance: str = field(default_factory=lambda: secrets.token_hex(8))
    restarts: int = 0
    _progress: dict[str, float] = field(default_factory=dict, init=False)
    _failures: dict[str, tuple[float, str]] = field(default_factory=dict, init=False)

    @contextmanager
    def watching(self, chore: str) -> Iterator[None]:
        _on_progress.set(lambda: self._progress.update({chore: time.monotonic()}))
        try:
            yield
        finally:
            self._progress.pop(chore, None)

    def note_failure(self, chore: str, cause: str) -> None:
        self._failures[chore] = time.monotonic(), cause

    def stalled(self) -> list[str]:
        return [chore for chore, last in self._progress.items() if time.monotonic() - last > STALLED_SECONDS]

    def troubles(self) -> list[str]:
        recent = time.monotonic() - _FAILING_SECONDS
        failing = [
            f"The chore `{chore}` fails: {cause}" for chore, (at, cause) in self._failures.items() if at > recent
        ]
        return [*(f"The chore `{chore}` makes no progress." for chore in self.stalled()), *failing]
