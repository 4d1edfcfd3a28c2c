"""The `eventsourcing` package on the same PostgreSQL, holding the same events, as the yardstick for reading a log."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import psycopg
from eventsourcing.application import Application
from eventsourcing.domain import DomainEvent
from eventsourcing.system import Follower

from ledger.store.records import Recorded

_SCHEMA = "benchmark_rival"
_PAGE = 2000


@dataclass(frozen=True)
class Happened(DomainEvent):
    type: str
    data: dict[str, Any]


class Shop(Application):
    pass


class Idler(Follower):
    """Does no work: it only commits its checkpoint, once for each event as the package does."""

    pull_section_size = _PAGE

    def policy(self, domain_event: Any, processing_event: Any) -> None:
        pass


class Rival:
    def __init__(self, environment: dict[str, str], sample: Sequence[Recorded]) -> None:
        self.shop, self.idler = Shop(env=environment), Idler(env=environment)
        self.idler.follow(self.shop.name, self.shop.notification_log)
        self.shop.notification_log.section_size = _PAGE
        events = [
            Happened(uuid5(NAMESPACE_OID, e.stream), e.version, e.recorded_at, e.type, json.loads(e.data))
            for e in sample
        ]
        for start in range(0, len(events), _PAGE):
            self.shop.events.put(events[start : start + _PAGE])

    def follows_per_second(self, events: int) -> float:
        done = self.idler.recorder.max_tracking_id(self.shop.name) or 0
        began = time.monotonic()
        self.idler.pull_and_process(self.shop.name, stop=done + events)
        seconds = time.monotonic() - began
        return (self.idler.recorder.max_tracking_id(self.shop.name) - done) / seconds

    def decodes_per_second(self) -> float:
        began, count = time.monotonic(), 0
        while page := self.shop.recorder.select_notifications(count + 1, _PAGE):
            count += len([self.shop.mapper.to_domain_event(notification) for notification in page])
        return count / (time.monotonic() - began)


@contextmanager
def rival(url: str, sample: Sequence[Recorded]) -> Iterator[Rival]:
    """In a schema of its own, which is dropped afterwards."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"DROP SCHEMA IF EXISTS {_SCHEMA} CASCADE; CREATE SCHEMA {_SCHEMA}")
        info = connection.info
        where = {"DBNAME": info.dbname, "HOST": info.host, "PORT": str(info.port), "SCHEMA": _SCHEMA}
        who = {"USER": info.user, "PASSWORD": info.password or "none"}
        environment = {f"POSTGRES_{name}": value for name, value in (where | who).items()}
        made = Rival(environment | {"PERSISTENCE_MODULE": "eventsourcing.postgres"}, sample)
        try:
            yield made
        finally:
            made.shop.close()
            made.idler.close()
            connection.execute(f"DROP SCHEMA {_SCHEMA} CASCADE")
