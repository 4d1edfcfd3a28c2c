"""Who may do what."""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum

from ledger.domain.events.base import Event
from ledger.domain.events.operations import ApiKeyCreated, ApiKeyRevoked, Role


class Permission(Enum):
    """What is allowed, and the roles beside `admin` that are allowed it."""

    CHARGE = "create and capture charges", ("app",)
    REFUND = "refund, cancel and refresh charges", ("app", "support")
    READ_CHARGES = "read charges", ("app", "support", "auditor")
    READ_ALL = "read reports", ("support", "auditor")
    READ_METRICS = "read metrics", ("metrics", "support", "auditor")
    OPERATE = "resolve reviews, dismiss duplicates, pause and plan cleanups", ("support",)
    EXPORT_CUSTOMER = "export a person's data", ("support",)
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

    def may(self, permission: Permission) -> bool:
        return self.role in permission.roles


def evolve_keys(by_id: dict[str, ApiKey], event: Event, at: datetime) -> dict[str, ApiKey]:
    match event:
        case ApiKeyCreated():
            by_id[event.key_id] = ApiKey(event.key_id, event.name, event.role, at)
        case ApiKeyRevoked():
            by_id[event.key_id] = replace(by_id[event.key_id], revoked_at=at)
    return by_id
