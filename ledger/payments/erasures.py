"""Keeping an erasure true while an import or an adoption brings in more of the same customer's charges.

The erasure looks again after it is recorded, and the other after it has written, so one of them sees the other.
"""

import secrets
from collections.abc import Collection, Iterable
from typing import TypeVar

from ledger.domain.events.books import CustomerErased, PayersErased
from ledger.domain.observe.export_rows import ExportedCharge
from ledger.domain.provider_states import PaymentReport
from ledger.domain.text import stored_name
from ledger.service.runner import CommandRunner
from ledger.store.records import Append, Write

_CUSTOMER_PREFIX = "erasure:customer:"

Row = TypeVar("Row", ExportedCharge, PaymentReport)


def new_erasure_id() -> str:
    return f"era_{secrets.token_hex(12)}"


def erasure_write(erasure_id: str, erased: PayersErased) -> Write:
    return Write(f"erasure:{erasure_id}", 0, [erased])


async def customer_writes(log: CommandRunner, customers: Collection[str]) -> list[Write]:
    """A stream for each, so that an import reads only those of its own rows."""
    histories = await log.store.read_streams([_CUSTOMER_PREFIX + name for name in customers]) if customers else []
    return [
        Write(_CUSTOMER_PREFIX + name, len(history), [CustomerErased(customer=name)])
        for name, history in zip(customers, histories, strict=True)
    ]


async def rows_of_erased_customers(log: CommandRunner, rows: Iterable[Row]) -> set[Row]:
    """Those that carry an address, and were charged before their customer was erased."""
    named = [
        (row, _CUSTOMER_PREFIX + stored_name(log.ledger_id, customer))
        for row in rows
        for customer in (row.provider_customer, row.tag and row.tag.customer)
        if customer and row.email
    ]
    streams = list({stream for _, stream in named})
    histories = dict(zip(streams, await log.store.read_streams(streams) if streams else [], strict=True))
    return {
        row
        for row, stream in named
        if any(row.created_at is None or row.created_at <= each.occurred_at for each in histories[stream])
    }


async def erase_tokens(log: CommandRunner, actor: str, tokens: Collection[str], reason: str) -> None:
    """Carries on an erasure that a person asked for."""
    if tokens:
        erased = PayersErased(payers=tuple(sorted(tokens)), reason=reason)
        await log.store.append(Append([erasure_write(new_erasure_id(), erased)], actor, log.now()))
        await log.store.erase_payers(erased.payers)


async def erase_latecomers(log: CommandRunner, actor: str, tokens: Collection[str]) -> None:
    await erase_tokens(log, actor, tokens, "Stored while their customer was being erased.")
