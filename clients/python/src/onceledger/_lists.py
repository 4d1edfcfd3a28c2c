"""The ledger's lists, a page at a time."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Generic, Literal, NamedTuple, TypedDict, TypeVar, Unpack

from onceledger._calls import Call, Steps
from onceledger._errors import NoAnswer
from onceledger._models import Charge, ChargeStatus, Dispute, Model, Order, OrderState, Refund, RefundStatus

Item = TypeVar("Item")

_STALE_PAUSE_SECONDS = 0.1


class Page(Model, Generic[Item]):
    data: list[Item]
    next_cursor: str | None
    stale: bool = False


class Listing(NamedTuple, Generic[Item]):
    """What is left to read of a list."""

    kind: type[Page[Item]]
    path: str
    filters: Mapping[str, Any]


class Filters(TypedDict, total=False):
    prefix: str
    customer: str
    currency: str
    min_amount: int
    max_amount: int
    from_: datetime
    to: datetime
    by: Literal["created_at", "updated_at"]


class OrderFilters(Filters, total=False):
    state: OrderState


class ChargeFilters(Filters, total=False):
    status: ChargeStatus
    reference: str
    q: str


class RefundFilters(Filters, total=False):
    status: RefundStatus
    charge: str
    actor: str


class DisputeFilters(Filters, total=False):
    status: str
    charge: str


def orders(**filters: Unpack[OrderFilters]) -> Listing[Order]:
    """Every order that passes the filters. With `state="unpaid"` and a `prefix`, a billing run's declines."""
    return Listing(Page[Order], "/v1/references", filters)


def charges(**filters: Unpack[ChargeFilters]) -> Listing[Charge]:
    """Every charge that passes the filters."""
    return Listing(Page[Charge], "/v1/charges", filters)


def refunds(**filters: Unpack[RefundFilters]) -> Listing[Refund]:
    """Every refund that passes the filters."""
    return Listing(Page[Refund], "/v1/refunds", filters)


def disputes(**filters: Unpack[DisputeFilters]) -> Listing[Dispute]:
    """Every dispute that passes the filters."""
    return Listing(Page[Dispute], "/v1/disputes", filters)


def next_page(listing: Listing[Item], call: Call) -> Steps[tuple[list[Item], Listing[Item] | None]]:
    query = {name.removesuffix("_"): value for name, value in listing.filters.items()}
    # An iterator has no place to say that a page is stale, and a member who has paid would be listed as unpaid.
    while (page := (yield from call.get(listing.kind, listing.path, params=query))).stale:
        if not call.seconds_left:
            raise NoAnswer("The ledger's lists are behind its log. Make the same call again.")
        yield _STALE_PAUSE_SECONDS
    if page.next_cursor is None:
        return page.data, None
    if page.next_cursor == query.get("cursor"):
        raise NoAnswer("The list does not move on. A cache or proxy may be answering for the ledger.")
    return page.data, listing._replace(filters={**listing.filters, "cursor": page.next_cursor})
