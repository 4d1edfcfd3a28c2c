"""Keeps a process running for each role, so that they use more than one core and fail apart."""

import gc
import multiprocessing
import os
import secrets
import signal
import sys
import time
from collections import Counter
from collections.abc import Sequence
from multiprocessing.connection import Connection, wait

import structlog

from api.runtime.roles import PULSE_SECONDS, Listeners, run_role
from api.runtime.vitals import Vitals
from api.settings import Settings

logger = structlog.get_logger()

# Counted in the supervisor's own rounds, so that a machine which was frozen whole wakes with nothing overdue.
MISSED_PULSES = 30

# Forked children share the code already loaded, which is a third of their memory. Only Linux forks safely.
_PROCESSES = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")


class Supervisor:
    """The children hold one end of a lifeline, and stop when ours closes: on a signal, or because we died."""

    def __init__(self, settings: Settings, listeners: Listeners | None) -> None:
        self._settings = settings
        self._listeners = listeners
        self._instance = secrets.token_hex(8)
        self._starts: Counter[str] = Counter()
        self._their_end, self._our_end = _PROCESSES.Pipe(duplex=False)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._our_end.close())

    def run(self, roles: Sequence[str]) -> None:
        """Returns once told to stop, when every role has finished what it was doing."""
        gc.freeze()  # a collection would write to the shared pages, and so copy them
        children: dict[str, _Child] = {}
        while not self._our_end.closed:
            for role in roles:
                if role not in children and (child := self._start(role)):
                    children[role] = child
            wait([self._their_end], PULSE_SECONDS)
            for role, child in list(children.items()):
                if not child.lives_on() and not self._our_end.closed:
                    logger.error("role_restarting", role=role, exit_code=child.process.exitcode)
                    del children[role]
        if self._listeners:
            self._listeners.close()
        while children := {role: child for role, child in children.items() if child.lives_on()}:
            wait([child.process.sentinel for child in children.values()], PULSE_SECONDS)

    def _start(self, role: str) -> "_Child | None":
        vitals = Vitals(role, self._instance, restarts=self._starts[role])
        try:
            ours, theirs = _PROCESSES.Pipe(duplex=False)
            with theirs:
                process = _PROCESSES.Process(target=self._as_child, args=(vitals, theirs), name=role)
                process.start()
        except OSError as error:  # out of memory, processes or files, for now
            logger.error("role_not_started", role=role, cause=error.strerror)
            return None
        self._starts[role] += 1
        return _Child(process, ours)

    def _as_child(self, vitals: Vitals, pulse: Connection) -> None:
        self._our_end.close()
        if self._listeners and vitals.role != "api":
            self._listeners.close()
        listeners = self._listeners if vitals.role == "api" else None
        run_role(self._settings, vitals, listeners, self._their_end.fileno(), pulse.fileno())


class _Child:
    def __init__(self, process: multiprocessing.process.BaseProcess, pulse: Connection) -> None:
        self.process = process
        self._pulse = pulse
        self._missed = 0
        self._counted_at = time.monotonic()

    def lives_on(self) -> bool:
        """Kills it if its pulse has stopped. Whatever it was doing may stop at any line."""
        if self._pulse.poll() and os.read(self._pulse.fileno(), 2**16):
            self._missed = 0
        elif time.monotonic() - self._counted_at >= PULSE_SECONDS:
            self._missed, self._counted_at = self._missed + 1, time.monotonic()
        if self._missed > MISSED_PULSES and self.process.is_alive():
            logger.error("role_stalled", role=self.process.name)
            self.process.kill()
        return self.process.is_alive()
