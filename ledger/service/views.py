"""What all answers share, and how an event looks from outside."""

from datetime import datetime
from typing import Any

import orjson
from pydantic import BaseModel, ConfigDict, Field

from ledger.store.records import Recorded


class View(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)


class EventView(View):
    position: int
    stream: str
    version: int
    type: str
    schema_: int = Field(serialization_alias="schema")
    data: dict[str, Any]
    occurred_at: datetime
    recorded_at: datetime
    actor: str
    idempotency_key: str | None
    hash: str

    model_config = ConfigDict(serialize_by_alias=True)


def event_view(recorded: Recorded) -> EventView:
    shown = {"schema_": recorded.schema, "data": orjson.loads(recorded.data), "hash": recorded.hash.hex()}
    return EventView.model_validate(recorded._asdict() | shown)
