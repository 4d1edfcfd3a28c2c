"""Savings that a long-lived service gets for nothing, and that a thousand short-lived ones would not."""

import gc

import structlog
from sqlalchemy import Dialect, Engine, event
from sqlalchemy.util import LRUCache


class _ForEveryEngine(LRUCache):
    """Each test has an engine of its own, which would compile every statement again."""

    def get(self, key, default=None):
        return super().get(self._shared(key), default)

    def __setitem__(self, key, compiled):
        super().__setitem__(self._shared(key), compiled)

    def _shared(self, key):
        return tuple(type(part) if isinstance(part, Dialect) else part for part in key)


def pytest_collection_finish():
    compiled = _ForEveryEngine(2000)
    event.listen(Engine, "engine_connect", lambda connection: connection.execution_options(compiled_cache=compiled))
    # By default a logged error is drawn with every frame's variables, which takes seconds.
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(processors=[*structlog.get_config()["processors"][:-1], plain])
    # Nothing that has been imported is garbage, so the collector need not walk it again and again.
    gc.freeze()
    gc.set_threshold(20_000)
