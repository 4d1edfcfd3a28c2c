"""Cutting a list into pages. A cursor holds the sort key of the last item shown, so new items shift no page.

The log's events and a cleanup's items go by plain numbers instead, which callers and stored answers already hold.
"""

import base64
import json
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import Annotated, Any, TypeVar

from pydantic import AwareDatetime, Field, TypeAdapter
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Select, literal, tuple_

from ledger.domain.refusals import Refusal, invalid
from ledger.service.requests import Storable
from ledger.store.database import AnyRow

Item = TypeVar("Item")
Query = Select[*tuple[Any, ...]]
SortKeys = Sequence[ColumnElement[Any]]

# Each takes only what PostgreSQL can compare.
_KEY_PARTS: dict[type, TypeAdapter[Any]] = {
    datetime: TypeAdapter(AwareDatetime),
    int: TypeAdapter(Annotated[int, Field(ge=0, lt=2**63, strict=True)]),
    str: TypeAdapter(Annotated[str, Storable]),
}


async def read_page(
    run: Callable[[Query], Awaitable[Sequence[AnyRow]]],
    query: Query,
    order: SortKeys,
    limit: int,
    cursor: str | None,
    descending: bool = True,
) -> tuple[Sequence[AnyRow], str | None]:
    """The rows, and the next page's cursor. `query` selects the columns of `order`, in which no two rows tie."""
    rows = await run(page_query(query, order, limit, cursor, descending))
    return cut_page(rows, limit, lambda row: [row._mapping[column] for column in order])


def page_query(query: Query, order: SortKeys, limit: int, cursor: str | None, descending: bool = True) -> Query:
    """It asks for one row too many, which shows whether there is another page."""
    if cursor:
        key = decode_cursor(cursor, *(column.type.python_type for column in order))
        row, last = tuple_(*order), tuple_(*map(literal, key))
        query = query.where(row < last if descending else row > last)
        # Said apart, so that an index on the first column alone can serve.
        query = query.where(order[0] <= key[0] if descending else order[0] >= key[0])
    return query.order_by(*(column.desc() if descending else column for column in order)).limit(limit + 1)


def cut_page(
    items: Sequence[Item], limit: int, key: Callable[[Item], Sequence[object]]
) -> tuple[Sequence[Item], str | None]:
    """The first `limit` items, and a cursor if there are more."""
    if len(items) <= limit:
        return items, None
    return items[:limit], encode_cursor(key(items[limit - 1]))


def encode_cursor(key: Sequence[object]) -> str:
    return base64.urlsafe_b64encode(to_json(key)).decode()


def decode_cursor(cursor: str, *types: type) -> tuple[Any, ...]:
    try:
        parts = json.loads(base64.urlsafe_b64decode(cursor))
        return tuple(_KEY_PARTS[kind].validate_python(part) for kind, part in zip(types, parts, strict=True))
    except (ValueError, TypeError, RecursionError):
        raise bad_cursor() from None


def bad_cursor() -> Refusal:
    return invalid("cursor", "must be the `next_cursor` of an earlier page")
