"""Orders, charges, refunds and disputes as lists."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Response

from api.http.guards import Call, Routes
from api.http.parameters import End, Limit, Start
from api.presenting.list_files import MEDIA_TYPES, FileFormat, file_response
from api.workflows.lists import list_in_full, list_page, require_caught_up
from ledger.access.rules import Permission
from ledger.domain.money import MAX_AMOUNT
from ledger.domain.orders import OrderState
from ledger.domain.payment import ChargeStatus, RefundStatus
from ledger.domain.refusals import Code, invalid
from ledger.payments.views import ChargeView, DisputeView, ReferenceView, RefundView
from ledger.service.requests import Currency, Name
from ledger.store.chain import HEX_HASH
from projections.charges.search import MAX_CHARACTERS
from projections.engine.reader import DEFAULT_LIMIT
from projections.lists.kinds import CHARGES, DISPUTES, ORDERS, REFUNDS, ListKind
from projections.lists.pages import Page
from projections.lists.selection import ListFilter, TimeField

routes = Routes("Charges")

Words = Annotated[
    str,
    Query(
        max_length=MAX_CHARACTERS,
        description="Any of: an email address, a reference, a customer, an id, a card's last four digits, "
        "an amount in major units (`19.99`), a date in the ledger's time zone. All must match.",
    ),
]
Prefix = Annotated[
    Name | None, Query(description="The order's reference begins with this. The list goes by reference.")
]
Bound = Annotated[int | None, Query(ge=0, le=MAX_AMOUNT, description="Inclusive, in minor units.")]
By = Annotated[TimeField, Query(description="What `from` and `to` go by. With `updated_at`, the oldest comes first.")]
ChangedSince = Annotated[
    int | None,
    Query(
        ge=0,
        lt=2**63,
        description="What changed after this position, oldest change first. Begin with 0, and keep the last page's "
        "`position`. It takes no filter that an object can leave.",
    ),
]
Hash = Annotated[str | None, Query(pattern=HEX_HASH, description="The `hash` that came with that position.")]
Totals = Annotated[bool, Query(description="Also count and sum the whole list.")]
# It may hold a whole reference.
LongCursor = Annotated[
    str | None, Query(min_length=1, max_length=8192, description="The `next_cursor` of the page before.")
]
Format = Annotated[
    Literal["json", FileFormat],
    Query(
        alias="format",
        description="`csv` and `jsonl` give the whole list as a file, with `email` if the role may read reports.",
    ),
]
OfCharge = Annotated[Name | None, Query(description="Our id for the charge, or the provider's.")]
DisputeStatus = Annotated[str | None, Query(description=f"One of: {', '.join(DISPUTES.statuses)}.")]

_AS_FILE = {
    "content": {media_type: {"schema": {"type": "string"}} for media_type in MEDIA_TYPES.values()},
    "headers": {
        "Onceledger-Position": {"description": "Of a file: the last event it reflects.", "schema": {"type": "integer"}},
        "Onceledger-Hash": {"description": "Of a file: that event's hash.", "schema": {"type": "string"}},
        "Onceledger-Count": {"description": "Of a file: how many objects it holds.", "schema": {"type": "integer"}},
    },
}


@dataclass(frozen=True, slots=True)
class _Asked:
    call: Call
    wanted: ListFilter
    totals: bool
    limit: int
    cursor: str | None
    file_format: Literal["json", FileFormat]

    async def answer(self, kind: ListKind[Any], **own_filters: Any) -> Response:
        services, wanted = self.call.services, replace(self.wanted, **own_filters)
        await require_caught_up(services, kind, wanted)
        if self.file_format == "json":
            listed = await list_page(services, kind, wanted, self.limit, self.cursor, self.totals)
            return Response(listed.page.model_dump_json(), media_type="application/json")
        for name in ("limit", "cursor", "totals"):
            if name in self.call.query_params:
                raise invalid(name, "cannot be given for a file, which holds the whole list")
        whole = await list_in_full(services, kind, wanted)
        return file_response(services, whole, self.file_format, self.call.key.may(Permission.READ_ALL))


async def _asked(
    call: Call,
    prefix: Prefix = None,
    customer: Name | None = None,
    currency: Currency | None = None,
    min_amount: Bound = None,
    max_amount: Bound = None,
    start: Start = None,
    end: End = None,
    by: By = "created_at",
    changed_since: ChangedSince = None,
    after_hash: Hash = None,
    totals: Totals = False,
    limit: Limit = DEFAULT_LIMIT,
    cursor: LongCursor = None,
    file_format: Format = "json",
) -> _Asked:
    wanted = ListFilter(
        prefix=prefix,
        customer=customer,
        currency=currency,
        min_amount=min_amount,
        max_amount=max_amount,
        start=start,
        end=end,
        by=by,
        changed_since=changed_since,
        after_hash=after_hash,
    )
    return _Asked(call, wanted, totals, limit, cursor, file_format)


Asked = Annotated[_Asked, Depends(_asked)]
_REFUSALS = (Code.LOG_DIVERGED, Code.REPORTS_BEHIND)


def _answers(page: type[Page[Any]]) -> dict[str, Any]:
    return {"response_model": page, "responses": {200: _AS_FILE}}


@routes.query(
    "/v1/references", Permission.READ_CHARGES, (*_REFUSALS, Code.CATCHING_UP), **_answers(Page[ReferenceView])
)
async def list_references(asked: Asked, state: OrderState | None = None) -> Response:
    """Orders, newest first. With a `prefix` and `state=unpaid`, those of a billing run that are still owed."""
    return await asked.answer(ORDERS, status=state)


@routes.query("/v1/charges", Permission.READ_CHARGES, _REFUSALS, **_answers(Page[ChargeView]))
async def list_charges(
    asked: Asked, q: Words = "", reference: Name | None = None, status: ChargeStatus | None = None
) -> Response:
    """Newest first."""
    return await asked.answer(CHARGES, q=q or None, reference=reference, status=status)


@routes.query("/v1/refunds", Permission.READ_CHARGES, _REFUSALS, **_answers(Page[RefundView]))
async def list_refunds(
    asked: Asked, status: RefundStatus | None = None, charge: OfCharge = None, actor: Name | None = None
) -> Response:
    """Newest first, each with who asked for it."""
    return await asked.answer(REFUNDS, status=status, charge=charge, actor=actor)


@routes.query("/v1/disputes", Permission.READ_CHARGES, _REFUSALS, **_answers(Page[DisputeView]))
async def list_disputes(asked: Asked, status: DisputeStatus = None, charge: OfCharge = None) -> Response:
    """Newest first, inquiries too."""
    return await asked.answer(DISPUTES, status=status, charge=charge)
