"""Query parameters that several routes share."""

from typing import Annotated

from fastapi import Query

from ledger.service.requests import Name, Time
from projections.engine.reader import MAX_LIMIT

Limit = Annotated[int, Query(ge=1, le=MAX_LIMIT)]
Cursor = Annotated[Name | None, Query(description="The `next_cursor` of the page before.")]
Start = Annotated[Time | None, Query(alias="from", description="Inclusive.")]
End = Annotated[Time | None, Query(alias="to", description="Exclusive.")]
WaitSeconds = Annotated[float, Query(ge=0, le=30, description="Hold the answer for up to this many seconds.")]
AtPosition = Annotated[int | None, Query(ge=0, lt=2**63, description="Answer as things stood after this event.")]
AsOf = Annotated[Time | None, Query(description="The same for a past time, compared with `recorded_at`.")]
