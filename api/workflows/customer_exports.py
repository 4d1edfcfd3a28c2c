"""All that is held on one person, for an access request. Nothing is stored, as the answer holds addresses."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, StrictBool, model_validator
from sqlalchemy import ColumnElement, select
from sqlalchemy.dialects.postgresql import JSONB

from ledger.cleanups.apologies.rules import APOLOGIES_PREFIX
from ledger.domain.refusals import Code, Refusal
from ledger.domain.text import stored_names
from ledger.payments.repository import PaymentRepository
from ledger.payments.views import ChargeView, ReviewView, charge_view, review_view
from ledger.service.requests import Body, Email, Name
from ledger.service.views import EventView, View, event_view
from ledger.store.database import AnyRow
from ledger.store.payers import addresses_of, find_tokens
from ledger.store.records import Recorded
from ledger.store.tables import events
from projections.charges import people
from projections.engine.reader import Reader, Snapshot, among

_ELSEWHERE = "The provider's own records and fees, backups, imported files, cleanups' plans and mail that was sent."
_SAME_CUSTOMER = "Other charges under the same customer id. They may be another person's."
_OTHERS = {
    "payer": "Other charges that carry the same address. Export by the address to include them.",
    "customer": _SAME_CUSTOMER,
    "provider_customer": _SAME_CUSTOMER,
}

Outcome = Literal["sent", "abandoned"]
_OUTCOMES: dict[str, Outcome] = {"ApologySent": "sent", "ApologyAbandoned": "abandoned"}


class NewCustomerExport(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"emails": ["thandi@example.com"]}]})

    customer: Name | None = Field(None, description="Every charge of this customer, by your id or the provider's.")
    emails: Annotated[tuple[Email, ...], Field(max_length=20)] = Field(
        (), description="Every charge that carries one of these addresses, in any letter case."
    )
    all: StrictBool = Field(False, description="You have checked that all the customer's charges are one person's.")

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if not (self.customer or self.emails):
            raise ValueError("give a customer, an email address or both")
        return self


class PersonalCharge(ChargeView):
    email: str | None = Field(description="Null if it had none, or that was erased.")


class ApologyView(View):
    cleanup: str
    email: str | None
    outcome: Outcome
    created_at: datetime


class CustomerExport(View):
    created_at: datetime
    position: int = Field(description="The last event that this answer reflects.")
    emails: list[str] = Field(description="Each address that the charges carry, but for those that were erased.")
    charges: list[PersonalCharge] = Field(description="Oldest first, each with its refunds and disputes.")
    reviews: list[ReviewView]
    apologies: list[ApologyView]
    events: list[EventView] = Field(description="Those about these charges and apologies, oldest first.")
    not_included: list[str]


async def export_customer(log: PaymentRepository, reader: Reader, request: NewCustomerExport) -> CustomerExport:
    """Refuses rather than answer from reports that are behind, which would miss a charge."""
    async with reader.snapshot(at_least=await reader.store.head()) as snapshot:
        rows = await _their_rows(log, snapshot, request)
        tokens = {row.payer for row in rows if row.payer}
        addresses = await addresses_of(snapshot.rows, tokens)
        payments = await snapshot.payments(row.stream for row in rows)
        history, mail = await _charge_events(snapshot, rows), await _apology_events(snapshot, tokens)
        others = {note for column, note in _OTHERS.items() if await people.has_others(snapshot, rows, column)}
    found = [(payments[row.stream], payments[row.stream].charge(row.id)) for row in rows]
    return CustomerExport(
        created_at=log.now(),
        position=snapshot.position,
        emails=sorted(addresses.values()),
        charges=[
            PersonalCharge(
                **dict(charge_view(payment, charge, log.mode)), email=addresses.get(charge.terms.payer or "")
            )
            for payment, charge in found
        ],
        reviews=[review_view(charge, review) for _, charge in found for review in charge.reviews],
        apologies=[
            ApologyView(
                cleanup=event.stream.removeprefix(APOLOGIES_PREFIX),
                email=addresses.get(event.data["payer"]),
                outcome=_OUTCOMES[event.type],
                created_at=event.occurred_at,
            )
            for event in mail
            if event.type in _OUTCOMES
        ],
        events=sorted([*history, *mail], key=lambda event: event.position),
        not_included=[*sorted(others), _ELSEWHERE],
    )


async def _their_rows(log: PaymentRepository, snapshot: Snapshot, request: NewCustomerExport) -> list[AnyRow]:
    tokens = set((await find_tokens(snapshot.rows, [log.email_digest(email) for email in request.emails])).values())
    spellings = {spelling for email in request.emails for spelling in (email, email.lower())}
    as_customers = {name for spelling in spellings for name in stored_names(log.ledger_id, spelling)}
    rows = list(await people.under_addresses(snapshot, tokens, as_customers))
    if request.customer:
        rows += await people.under_customer(snapshot, stored_names(log.ledger_id, request.customer))
        payers = people.payers_of(rows)
        if not request.all and (payers - tokens if request.emails else len(payers) > 1):
            detail = (
                "No one address or card ties this customer's charges together, so they may be several people's. "
                "Export by address or, if you have checked that it is one person, add --all (over HTTP, `all`)."
            )
            raise Refusal(Code.SEVERAL_PEOPLE, detail)
    if not rows:
        raise Refusal(Code.NOT_FOUND, "No charge has this customer or address. An erased address is never found.")
    rows += await people.same_payments(snapshot, rows)
    return sorted({row.id: row for row in rows}.values(), key=lambda row: (row.created_at, row.id))


async def _charge_events(snapshot: Snapshot, rows: Sequence[AnyRow]) -> list[EventView]:
    """Someone else may have paid under the same reference."""
    theirs = {row.id for row in rows}
    history = await _events(snapshot, among(events.c.stream, {row.stream for row in rows}))
    return [event for event in history if event.data["charge_id"] in theirs]


async def _apology_events(snapshot: Snapshot, tokens: Collection[str]) -> list[EventView]:
    payer = events.c.data.cast(JSONB)["payer"].astext
    is_apology = (events.c.stream > APOLOGIES_PREFIX) & (events.c.stream < APOLOGIES_PREFIX[:-1] + ";")
    return await _events(snapshot, is_apology & among(payer, tokens))


async def _events(snapshot: Snapshot, where: ColumnElement[bool]) -> list[EventView]:
    rows = await snapshot.rows(select(events).where(where))
    return [event_view(Recorded._make(row)) for row in sorted(rows) if row.position <= snapshot.position]
