"""Savings that a long-lived service gets for nothing, and that a thousand short-lived ones would not."""

import gc
from contextlib import suppress
from functools import partial

import structlog
import uvloop
from sqlalchemy import AsyncAdaptedQueuePool, Dialect, Engine, event
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.util import LRUCache, queue

from ledger.store import database


class _ForEveryEngine(LRUCache):
    """Each test has an engine of its own, which would compile every statement again."""

    def get(self, key, default=None):
        return super().get(self._shared(key), default)

    def __setitem__(self, key, compiled):
        super().__setitem__(self._shared(key), compiled)

    def _shared(self, key):
        return tuple(type(part) if isinstance(part, Dialect) else part for part in key)


class _SlowToGrow(AsyncAdaptedQueuePool):
    """A ledger's chores all start at once, and would each open a connection that costs as much as fifty statements."""

    def _do_get(self):
        if self.checkedout() >= 2:
            with suppress(queue.Empty):
                return self._pool.get(True, 0.1)
        return super()._do_get()


def pytest_asyncio_loop_factories():
    return {"uvloop": uvloop.new_event_loop}  # as `serve` has


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("longest"))


def pytest_collection_finish():
    database.create_async_engine = partial(create_async_engine, poolclass=_SlowToGrow)
    compiled = _ForEveryEngine(2000)
    event.listen(Engine, "engine_connect", lambda connection: connection.execution_options(compiled_cache=compiled))
    # By default a logged error is drawn with every frame's variables, which takes seconds.
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(processors=[*structlog.get_config()["processors"][:-1], plain])
    # Nothing that has been imported is garbage, so the collector need not walk it again and again.
    gc.freeze()
    gc.set_threshold(20_000)
