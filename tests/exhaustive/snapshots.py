"""The database and the provider at one moment. A snapshot never changes: a step makes another from a copy."""

from copy import copy
from datetime import UTC, datetime
from typing import NamedTuple

import orjson

from ledger.books.postings import postings_of
from ledger.domain import ids
from ledger.domain.payment import Payment
from ledger.providers.stripe.sandbox import happenings, protocol
from ledger.providers.stripe.sandbox.books import Books
from ledger.providers.stripe.transport import Request
from projections.engine.changes import apply
from tests.ledger.store.memory import MemoryStore
from tests.simulation.world import START, at_once
from tests.support.memory_objects import MemoryObjectStore

REFERENCE = "order-1"
STREAM = ids.payment_stream(REFERENCE)
BROWSERS_CARD = "pm_card_visa"


def time_on(day):
    """Time stands still within a day, and the next comes just after the provider's keys have expired."""
    return START + day * (protocol.KEY_LIFE_SECONDS + 1)


def datetime_on(day):
    return datetime.fromtimestamp(time_on(day), UTC)


class Statement(NamedTuple):
    method: str
    arguments: tuple


class Database:
    def __init__(self, store=None, changes=()):
        self.store = store or MemoryStore(None)
        self.changes = changes
        for recorded in self.store.log[len(changes) :]:
            self.changes += (apply(self.payment, recorded)[1],)

        self.provider_keys = frozenset(vars(change.event).get("provider_key") for change in self.changes)

    @property
    def payment(self):
        return self.changes[-1].payment if self.changes else Payment(STREAM)

    def charges(self):
        return self.payment.charges

    def contents(self):
        """The product reads the log only as the payment that it folds to. The checks also read keys and postings."""
        rest = [part for name, part in vars(self.store).items() if name not in ("clock", "log", "streams")]
        tables = (frozenset(part.items()) if isinstance(part, dict) else repr(part) for part in rest)
        postings = (
            repr(posting)
            for change in self.changes
            for posting in postings_of(change.event, change.before, change.after)
        )
        return repr(self.payment), self.provider_keys, tuple(postings), *tables

    def execute(self, statement, day):
        if statement == ("load", (STREAM,)):
            return self, self.payment
        assert not statement.method.startswith("read_"), "`contents` must now hold the events themselves"
        store = self.store.backup()
        store.clock = lambda: time_on(day)
        result = at_once(getattr(store, statement.method)(*statement.arguments))
        # A worker may come at any moment, so when a row is due makes no difference.
        store.work = {subject: row._replace(due_at=0, tries=0) for subject, row in store.work.items()}
        return Database(store, self.changes), result


class ObjectStore(MemoryObjectStore):
    def copy(self):
        twin = copy(self)
        twin._kinds = copy(self._kinds)
        twin._kinds.update({kind: dict(items) for kind, items in self._kinds.items()})
        return twin

    def contents(self):
        stocked = {kind: items for kind, items in self._kinds.items() if items}
        return orjson.dumps([self._number, stocked], option=orjson.OPT_SORT_KEYS)


class SilentBooks(Books):
    """They send no webhooks, so polling alone must be enough."""

    def announce(self, event_type, subject):
        pass

    def all(self, kind, charge_id=None):
        return list(self.objects.newest_first(kind, charge_id))


class Straggler(NamedTuple):
    """A request whose sender has stopped waiting. If it is `admitted`, its key already holds a 500."""

    request: Request
    admitted: bool = False


class Provider(NamedTuple):
    """The provider's books, and what is on its way to them."""

    objects: ObjectStore
    day: int = 0
    stragglers: tuple[Straggler, ...] = ()
    overdue: frozenset[str] = frozenset()  # the keys of refunds that were under way while a day passed

    @property
    def books(self):
        return SilentBooks(self.objects, lambda: time_on(self.day))

    def contents(self):
        return self.objects.contents(), self.day, tuple(sorted(map(repr, self.stragglers))), self.overdue

    def serve(self, request, mishap=None):
        after = self._replace(objects=self.objects.copy())
        return after, protocol.serve(after.books, request, mishap)

    def paid_in_browser(self, object_id):
        after = self._replace(objects=self.objects.copy())
        happenings.play(after.books, "pay_in_browser", object_id, None, BROWSERS_CARD)
        return after

    def expecting(self, straggler):
        return self._replace(stragglers=(*self.stragglers, straggler))

    def without(self, index):
        return self._replace(stragglers=self.stragglers[:index] + self.stragglers[index + 1 :])
