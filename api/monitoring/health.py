"""Whether the service itself works: its roles, its database and its clocks. Nothing here needs the reports."""

from datetime import datetime, timedelta
from typing import Literal, get_args

from psycopg.errors import InsufficientPrivilege
from pydantic import Field
from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError

from ledger.service.views import View
from ledger.store.database import AnyRow, DatabaseUnavailable
from ledger.store.postgres import PostgresStore
from ledger.store.standby import watch_standby
from ledger.store.tables import heartbeats

RoleName = Literal["api", "worker", "projector"]
ROLES: tuple[RoleName, ...] = get_args(RoleName)

_SILENT_AFTER = timedelta(seconds=15)
_WITHOUT = {
    "api": "No request is answered.",
    "worker": "Nothing is charged or refunded.",
    "projector": "Reports fall behind, and no alarm is raised.",
}

_IS_HEARD = heartbeats.c.seen_at.between(func.now() - _SILENT_AFTER, func.now() + _SILENT_AFTER)
_HEARTBEATS = select(heartbeats, _IS_HEARD.label("is_heard")).order_by(heartbeats.c.instance)


class RoleView(View):
    role: RoleName
    state: Literal["running", "failing", "down"] = Field(description="`failing` runs, but a part of its work fails.")
    processes: int = Field(description="Those heard from in the last 15 seconds.")
    restarts: int = Field(description="How often they were started again, since their instances began.")
    last_seen_at: datetime | None = Field(description="Null if all have stopped in good order, or long ago.")
    trouble: str | None


class ServiceHealth(View):
    roles: list[RoleView]
    cannot_store: str | None = Field(description="Why commands are refused now. Null if they can be stored.")
    clock: list[str] = Field(description="Clocks that disagree, or that jumped in the last 15 minutes.")


async def read_health(store: PostgresStore) -> ServiceHealth:
    cannot_store = await _why_not_writable(store)
    rows = await store.database.run(_HEARTBEATS)
    return ServiceHealth(
        roles=[_role_view(role, [row for row in rows if row.role == role]) for role in ROLES],
        cannot_store=cannot_store,
        clock=sorted({row.clock for row in rows if row.is_heard and row.clock}),
    )


async def _why_not_writable(store: PostgresStore) -> str | None:
    try:
        await watch_standby(store.database)
        await store.require_writable()
    except DatabaseUnavailable as outage:
        return outage.what
    except DBAPIError as error:
        # An auditor's database role may not write, which says nothing of the service's.
        if not isinstance(error.orig, InsufficientPrivilege):
            raise
    return None


def _role_view(role: RoleName, rows: list[AnyRow]) -> RoleView:
    heard = [row for row in rows if row.is_heard]
    trouble = next((row.trouble for row in heard if row.trouble), None)
    return RoleView(
        role=role,
        state="down" if not heard else "failing" if trouble else "running",
        processes=len(heard),
        restarts=sum(row.restarts for row in heard),
        last_seen_at=max((row.seen_at for row in rows), default=None),
        trouble=trouble if heard else _WITHOUT[role],
    )
