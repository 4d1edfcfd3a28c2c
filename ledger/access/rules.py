"""Who may do what."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum

from ledger.domain.events.base import Event
from ledger.domain.events.operations import ApiKeyCreated, ApiKeyRevoked, Role

KEYS_STREAM = "operations:keys"


class Permission(Enum):
    """What is allowed, and the roles beside `admin` that are allowed it."""

    CHARGE = "create and capture charges", ("app",)
    REFUND = "refund, cancel and refresh charges", ("app", "support")
    READ_CHARGES = "read charges", ("app", "support", "auditor")
    READ_ALL = "read reports", ("support", "auditor")
    READ_METRICS = "read metrics", ("metrics", "support", "auditor")
    OPERATE = "resolve reviews, dismiss duplicates, pause and plan cleanups", ("support",)
    EXPORT_CUSTOMER = "export a person's data", ("support",)
    CALL_THROUGH_GUARD = "call Stripe through the guard", ("guard",)
    ADMINISTER = "administer the ledger", ()

    def __init__(self, description: str, roles: tuple[Role, ...]) -> None:
        self.description = description
        self.roles: tuple[Role, ...] = (*roles, "admin")


@dataclass(frozen=True, slots=True)
class ApiKey:
    id: str
    name: str
    role: Role
    created_at: datetime | None = None  # None for the key in the settings
    revoked_at: datetime | None = None
    expires_at: datetime | None = None
    # A day's total by currency. Once there is one, the limit in every other currency is nothing.
    refund_limits: Mapping[str, int] = field(default_factory=dict)

    def is_live(self, now: datetime) -> bool:
        return not self.revoked_at and (self.expires_at is None or now < self.expires_at)

    def may(self, permission: Permission) -> bool:
        return self.role in permission.roles


def evolve_keys(by_id: dict[str, ApiKey], event: Event, at: datetime) -> dict[str, ApiKey]:
    match event:
        case ApiKeyCreated():
            terms = event.expires_at, event.refund_limits or {}
            by_id[event.key_id] = ApiKey(event.key_id, event.name, event.role, at, None, *terms)
        case ApiKeyRevoked():
            by_id[event.key_id] = replace(by_id[event.key_id], revoked_at=at)
    return by_id
