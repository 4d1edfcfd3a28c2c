"""Erasing an email address. Events name only a random token for it, so the log and every report stay as they are."""

import secrets
from datetime import datetime
from typing import Self

from pydantic import ConfigDict, Field, model_validator
from sqlalchemy import any_, select, update

from ledger.domain.events.books import PayersErased
from ledger.domain.refusals import not_found
from ledger.domain.text import stored_name, without_emails
from ledger.service.log import Answer, Caller, Log, Plan
from ledger.service.requests import Body, Name, OptionalEmail, Reason
from ledger.service.views import View
from ledger.store.postgres import NAMES, as_json
from ledger.store.records import Write
from ledger.store.tables import payers
from projections.charges.listing import of_customer
from projections.charges.names import as_stored
from projections.charges.table import charges
from projections.reader import Reader


class NewErasure(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"customer": "c-42", "reason": "Request 1187"}]})

    customer: Name | None = Field(None, description="Every address on this customer's charges.")
    email: OptionalEmail = Field(None, description="One address, as for a guest. Letter case does not matter.")
    reason: Reason

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.customer is None) == (self.email is None):
            raise ValueError("give either customer or email")
        return self


class ErasureView(View):
    id: str
    customer: str | None
    payers: list[str] = Field(description="The tokens that now have no address, and never will.")
    addresses: int = Field(description="How many addresses were stored until now.")
    reason: str
    created_at: datetime


async def erase(log: Log, reader: Reader, caller: Caller, request: NewErasure) -> Answer:
    """The event comes first, so that a refused request erases nothing. A repeat finishes what a crash cut short."""
    database = reader.store.database

    async def plan() -> Plan:
        # An address never seen gets a token too, so that a later import finds it erased.
        tokens = (
            [await log.payer_token(request.email)] if request.email else await _tokens(reader, request.customer or "")
        )
        stored = select(payers.c.token).where(payers.c.token == any_(NAMES), payers.c.email.is_not(None))
        addresses = len(await database.run(stored, {"names": as_json(tokens)}))
        erased = PayersErased(
            payers=tuple(tokens),
            customer=request.customer and stored_name(log.ledger_id, request.customer),
            reason=without_emails(request.reason),
        )
        view = ErasureView(
            id=f"era_{secrets.token_hex(12)}",
            customer=erased.customer,
            payers=tokens,
            addresses=addresses,
            reason=erased.reason,
            created_at=log.now(),
        )
        return Plan([Write(f"erasure:{view.id}", 0, [erased])], Answer.of(200, view), at=view.created_at)

    answer = await log.command(caller, plan)
    wipe = update(payers).where(payers.c.token == any_(NAMES)).values(email=None, erased=True)
    await database.run(wipe, {"names": as_json(ErasureView.model_validate_json(answer.body).payers)})
    return answer


async def _tokens(reader: Reader, customer: str) -> list[str]:
    """Our customer and the provider's are one person once a charge has named both."""
    c = charges.c
    async with reader.snapshot(at_least=await reader.store.head()) as snapshot:
        names = await snapshot.rows(
            select(c.customer, c.provider_customer).where(of_customer(await as_stored(snapshot, customer))).distinct()
        )
        if not names:
            raise not_found("customer")
        ours, theirs = ({name for name in column if name} for column in zip(*names, strict=True))
        same_person = c.customer.in_(ours) | c.provider_customer.in_(theirs)
        rows = await snapshot.rows(select(c.payer).where(same_person, c.payer.is_not(None)).distinct())
    return sorted(row.payer for row in rows)
