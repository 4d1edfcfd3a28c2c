"""The alarms that stand, as people are shown them."""

from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import func, select

from ledger.alarms.rules import (
    RaisedAlarm,
    describe,
)
from ledger.alarms.streams import load_alarms
from ledger.controls.rules import Controls, describe_restore
from ledger.domain.events.alarms import AlarmKind
from ledger.service.views import View
from ledger.shop_webhooks.deliveries import webhook_endpoints
from ledger.store.database import AnyRow
from ledger.store.postgres import PostgresStore
from ledger.store.tables import alarm_counts

_KEY_LOST = (
    "Webhooks to the shop are stopped, and their events wait: the secret key that encrypted them is missing. "
    "Put it back and restart, or run `onceledger webhooks set-secret`."
)


# The alarm for a restore is kept with the pause, as the resume ends both. That for a lost key is with the endpoints.
ShownAlarmKind = Literal[AlarmKind, "restore", "secret_key"]


class AlarmView(View):
    kind: ShownAlarmKind
    message: str
    count: int = Field(description="What it counts now: charges or, for `look_alikes`, payers.")
    charges: list[str] = Field(description="A few of those that raised it.")
    paused: bool = Field(description="Whether it holds charges back.")
    raised_at: datetime
    first_count: int | None = Field(None, description="What it had counted when it was raised.")
    counted_at: datetime | None = Field(None, description="Seconds ago, unless no projector is running.")


async def read_alarms(store: PostgresStore, controls: Controls) -> list[AlarmView]:
    """Those that stand now."""
    standing = (await load_alarms(store)).standing
    counts = {row.kind: row for row in await store.database.run(select(alarm_counts))} if standing else {}
    alarms = [_view(alarm, counts.get(kind)) for kind, alarm in standing.items()]
    if controls.awaits_resume and (restore := controls.restore) and (since := controls.restored_at):
        message = describe_restore(restore)
        alarms.append(
            AlarmView(
                kind="restore", message=message, count=restore.forgotten, charges=[], paused=True, raised_at=since
            )
        )
    locked_at = webhook_endpoints.c.locked_at
    ((count, locked_since),) = await store.database.run(select(func.count(locked_at), func.min(locked_at)))
    if count:
        alarms.append(
            AlarmView(
                kind="secret_key", message=_KEY_LOST, count=count, charges=[], paused=False, raised_at=locked_since
            )
        )
    return alarms


def _view(alarm: RaisedAlarm, counted: AnyRow | None) -> AlarmView:
    raised, since = alarm
    is_later = counted and counted.counted_at >= since
    _, count, at_least, counted_at = counted if counted and is_later else (None, raised.count, False, since)
    return AlarmView(
        kind=raised.kind,
        message=describe(raised.kind, count, at_least),
        count=count,
        charges=list(raised.charge_ids),
        paused=raised.paused,
        raised_at=since,
        first_count=raised.count,
        counted_at=counted_at,
    )
