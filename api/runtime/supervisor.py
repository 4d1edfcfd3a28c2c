"""Keeps a process running for each role, so that they use more than one core and fail apart."""

import gc
import multiprocessing
import signal
import socket
import sys
import time
from collections.abc import Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import structlog

from api.runtime.roles import run_role
from api.settings import Settings

logger = structlog.get_logger()

_RESTART_SECONDS = 1

# Forked children share the code already loaded, which is a third of their memory. Only Linux forks safely.
_PROCESSES = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")


class Supervisor:
    """The children hold one end of a lifeline, and stop when ours closes: on a signal, or because we died."""

    def __init__(self, settings: Settings, listener: socket.socket | None) -> None:
        self._settings = settings
        self._listener = listener
        self._their_end, self._our_end = _PROCESSES.Pipe(duplex=False)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._our_end.close())

    def run(self, roles: Sequence[str]) -> None:
        """Returns once told to stop, when every role has finished what it was doing."""
        gc.freeze()  # a collection would write to the shared pages, and so copy them
        children = {role: self._start(role) for role in roles}
        while not self._our_end.closed:
            wait([self._their_end, *(child.sentinel for child in children.values())])
            for role, child in children.items():
                if not child.is_alive() and not self._our_end.closed:
                    logger.error("role_restarting", role=role, exit_code=child.exitcode)
                    time.sleep(_RESTART_SECONDS)
                    children[role] = self._start(role)
        if self._listener:
            self._listener.close()
        for child in children.values():
            child.join()

    def _start(self, role: str) -> BaseProcess:
        child = _PROCESSES.Process(target=self._as_child, args=(role,), name=role)
        child.start()
        return child

    def _as_child(self, role: str) -> None:
        self._our_end.close()
        if self._listener and role != "api":
            self._listener.close()
        run_role(self._settings, role, self._listener if role == "api" else None, self._their_end.fileno())
