"""Logs are JSON lines on standard error. They never hold a body, a header, a query or a local variable."""

import json
import logging
import os
import select
import stat
import sys
from typing import Any, BinaryIO, TextIO, cast

import orjson
import structlog
from structlog.typing import Processor

from ledger.metrics import LOG_LINES_LOST

_PATIENCE_SECONDS = 1


class LossyOutput:
    """Drops what a full disk, or a pipe that nobody reads, will not take. It buffers nothing, and never raises."""

    def __init__(self, file: TextIO) -> None:
        self._descriptor = file.fileno()
        self._is_file = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        self._is_failing = False
        self._ends_mid_line = False

    def write(self, line: str | bytes) -> None:
        rest = line.encode(errors="backslashreplace") if isinstance(line, str) else line
        if self._is_failing and self._ends_mid_line:
            rest = b"\n" + rest
        try:
            while rest and (self._is_file or self._has_room()):
                # A pipe that has room may still block on more than PIPE_BUF.
                written = os.write(self._descriptor, rest if self._is_file else rest[: select.PIPE_BUF])
                self._ends_mid_line, rest = not rest[:written].endswith(b"\n"), rest[written:]
        except OSError:
            pass
        if rest:
            LOG_LINES_LOST.inc()
        self._is_failing = bool(rest)

    def flush(self) -> None:
        pass

    def _has_room(self) -> bool:
        return bool(select.select([], [self._descriptor], [], 0 if self._is_failing else _PATIENCE_SECONDS)[1])


def _serialize(line: object, **options: Any) -> bytes:
    try:
        return orjson.dumps(line, **options)
    except TypeError:  # half a surrogate pair, or a number of over 64 bits
        return json.dumps(line, skipkeys=True, **options).encode()


def configure_logs(level: str) -> None:
    output = LossyOutput(sys.stderr)
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.processors.JSONRenderer(serializer=_serialize)],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.BytesLoggerFactory(cast(BinaryIO, output)),
        cache_logger_on_first_use=True,
    )
    # Libraries are heard only from warnings up: below that, Stripe's writes out whole requests and answers.
    libraries = logging.StreamHandler(output)
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=structlog.processors.JSONRenderer(), foreign_pre_chain=shared)
    )
    logging.basicConfig(handlers=[libraries], level=logging.WARNING, force=True)
