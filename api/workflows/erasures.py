"""Erasing an email address. Events name only a random token for it, so the log and every report stay as they are."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Self

from pydantic import ConfigDict, Field, StrictBool, model_validator
from sqlalchemy import Text, any_, func, literal, select
from sqlalchemy.dialects.postgresql import ARRAY

from ledger.domain.events.books import PayersErased
from ledger.domain.refusals import Code, Refusal, not_found
from ledger.domain.text import stored_name
from ledger.payments.erasures import customer_writes, erase_latecomers, erasure_write, new_erasure_id
from ledger.payments.repository import PaymentRepository
from ledger.service.requests import Body, Name, OptionalEmail, Reason
from ledger.service.runner import Answer, Caller, Plan
from ledger.service.views import View
from ledger.store.database import Database
from ledger.store.payers import addresses_of
from ledger.store.tables import events
from projections.charges.listing import of_customer
from projections.charges.names import as_stored
from projections.charges.table import charges
from projections.engine.reader import Reader

_OUTSIDE = (
    "Backups and database dumps made before now, and any ledger that a restore set aside.",
    "The provider's own records, files that were imported, and mail that was sent.",
)
_POSITIONS_NAMED = 20


class NewErasure(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"customer": "c-42", "reason": "Request 1187"}]})

    customer: Name | None = Field(None, description="Every address on this customer's charges.")
    email: OptionalEmail = Field(None, description="One address, as for a guest. Letter case does not matter.")
    all: StrictBool = Field(False, description="Needed if the customer has several addresses, as a shared id has.")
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
    not_reached: list[str] = Field(default_factory=list, description="Where an address may still be held.")
    reason: str
    created_at: datetime


async def erase(log: PaymentRepository, reader: Reader, caller: Caller, request: NewErasure) -> Answer:
    """The event comes first, so that a refused request erases nothing. A repeat finishes what a crash cut short."""
    database = reader.store.database

    async def plan() -> Plan:
        if request.email:
            # An address never seen gets a token too, so that a later import finds it erased.
            tokens, customers = [await log.payer_token(request.email)], list[str]()
        else:
            tokens, customers = await _of_customer(reader, request.customer or "")
        addresses = (await addresses_of(database.run, tokens)).values()
        if len(addresses) > 1 and not request.all:
            detail = f"This customer's charges carry {len(addresses):,} addresses, which may be several people's."
            advice = "Name one by `email`, or set `all` to erase every one."
            raise Refusal(Code.SEVERAL_ADDRESSES, f"{detail} {advice}", addresses=len(addresses))
        typed = [name for name in (request.email, request.customer) if name and "@" in name]
        view = ErasureView(
            id=new_erasure_id(),
            customer=request.customer and stored_name(log.ledger_id, request.customer),
            payers=tokens,
            addresses=len(addresses),
            not_reached=[*await _events_holding(database, [*addresses, *typed]), *_OUTSIDE],
            reason=request.reason,
            created_at=log.now(),
        )
        erased = PayersErased(payers=tuple(tokens), customer=view.customer, reason=view.reason)
        writes = [erasure_write(view.id, erased), *await customer_writes(log, customers)]
        return Plan(writes, Answer.of(200, view), at=view.created_at)

    answer = await log.command(caller, plan)
    await log.store.erase_payers(erased := answer.view_as(ErasureView).payers)
    if request.customer and not answer.replayed:
        tokens, _ = await _of_customer(reader, request.customer)
        await erase_latecomers(log, caller.actor, set(tokens) - set(erased))
    return answer


async def _events_holding(database: Database, addresses: Sequence[str]) -> list[str]:
    """Format 1 stored free text, keys and references as they came, and events never change."""
    spellings = {address.lower().replace("@", at) for address in addresses for at in ("@", "%40")}
    patterns = literal(["%" + re.sub(r"[%_\\]", r"\\\g<0>", spelling) + "%" for spelling in spellings], ARRAY(Text))
    text = func.concat_ws(" ", events.c.data, events.c.idempotency_key, events.c.stream.collate("default"))
    is_worth_a_look = text.contains("@") | text.contains("%40", autoescape=True)
    holding = select(events.c.position).where(is_worth_a_look, func.lower(text).like(any_(patterns)))
    positions: list[int] = []
    if spellings:
        async with database.transaction(timeout_seconds=None) as connection:
            positions = sorted(await connection.scalars(holding))
    if not positions:
        return []
    named = ", ".join(map(str, positions[:_POSITIONS_NAMED]))
    more = f" and {len(positions) - _POSITIONS_NAMED:,} more" if positions[_POSITIONS_NAMED:] else ""
    return [f"The text of events that never change, with their answers, exports and reports: positions {named}{more}."]


async def _of_customer(reader: Reader, customer: str) -> tuple[list[str], list[str]]:
    """Their payer tokens and ids. Our customer and the provider's are one person once a charge has named both."""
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
    return sorted(row.payer for row in rows), sorted(ours | theirs)
