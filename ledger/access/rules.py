"""Who may do what."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from ledger.domain.events.operations import Role


class Permission(Enum):
    """What is allowed, and the roles beside `admin` that are allowed it."""

    CHARGE = "create and capture charges", ("app",)
    REFUND = "refund, cancel and refresh charges", ("app", "support")
    READ_CHARGES = "read charges", ("app", "support", "auditor")
    READ_ALL = "read reports", ("support", "auditor")
    READ_METRICS = "read metrics", ("metrics", "support", "auditor")
    OPERATE = "resolve reviews, dismiss duplicates, pause and plan cleanups", ("support",)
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
