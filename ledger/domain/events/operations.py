"""What operators do to the ledger itself. The envelope's actor says who."""

from datetime import datetime
from typing import Literal

from ledger.domain.events.base import Event
from ledger.domain.values import Value

Mode = Literal["sandbox", "test", "live"]
Role = Literal["app", "support", "auditor", "metrics", "guard", "admin"]
Scope = Literal["charges", "refunds"]

# The actor of what the service decides by itself. Events hold it, so it cannot change.
SERVICE_ACTOR = "onceledger"


class LedgerOpened(Event):
    """The first event. Charge ids are derived from this random id."""

    stored_as = ("LedgerOpened", 1)
    ledger_id: str


class ModeChosen(Event):
    """The ledger met its provider, and will run against no other kind."""

    stored_as = ("ModeChosen", 1)
    mode: Mode


class ProviderAccountRecorded(Event):
    """The ledger's account at its provider. It will use no other account's key."""

    stored_as = ("ProviderAccountRecorded", 1)
    account_id: str


class ApiKeyCreated(Event):
    """A named key may act in this role. Its secret is not in the log."""

    stored_as = ("ApiKeyCreated", 1)
    key_id: str
    name: str
    role: Role
    expires_at: datetime | None = None
    refund_limits: dict[str, int] | None = None  # by currency


class ApiKeyRevoked(Event):
    """The key, and any console sign-in made with it, no longer works."""

    stored_as = ("ApiKeyRevoked", 1)
    key_id: str


class CountedAmount(Value):
    currency: str
    amount: int
    until: datetime  # when the last of these refunds was asked for


class RefundsCounted(Event):
    """These refunds are within a key's limit. `counted` is all that now counts against it, by hour and currency."""

    stored_as = ("RefundsCounted", 1)
    refund_ids: tuple[str, ...]
    counted: tuple[CountedAmount, ...]


class ProcessingPaused(Event):
    """No call that moves money in these scopes may begin."""

    stored_as = ("ProcessingPaused", 1)
    scopes: tuple[Scope, ...]
    reason: str


class ProcessingResumed(Event):
    """Calls in these scopes may begin again."""

    stored_as = ("ProcessingResumed", 1)
    scopes: tuple[Scope, ...]
    reason: str | None = None


class RestoreDetected(Event):
    """The database is a copy, or lacked `forgotten` payments and refunds of ours. Nothing goes out until a resume."""

    stored_as = ("RestoreDetected", 1)
    is_copy: bool
    log_end: int
    log_ended_at: datetime
    forgotten: int
    forgotten_until: datetime | None = None  # by the provider's clock


class CatchUpSkipped(Event):
    """An admin skipped catching up, without asking the provider what the log may have lost after `log_end`."""

    stored_as = ("CatchUpSkipped", 1)
    log_end: int
    reason: str


class BacklogCanceled(Event):
    """An operator dropped `count` waiting charges or refunds from this period. Each has its own event too."""

    stored_as = ("BacklogCanceled", 1)
    scopes: tuple[Scope, ...]
    start: datetime
    end: datetime
    reason: str
    count: int
    look_alikes: bool = False  # only those were dropped


class FlagSet(Event):
    """New charges for `percent` of references carry this value."""

    stored_as = ("FlagSet", 1)
    name: str
    value: str
    percent: int
    reason: str
    freeze_overridden: bool = False
