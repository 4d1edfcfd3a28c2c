"""A whole list as a file: CSV for people, in major units and local time, or the API's objects as JSON Lines."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from datetime import datetime
from typing import Any, Literal
from zoneinfo import ZoneInfo

import orjson
from starlette.responses import StreamingResponse

from api.presenting.spreadsheet import csv_lines
from api.wiring import Services
from ledger.domain.money import major_units
from ledger.store.payers import addresses_of
from projections.lists.kinds import CHARGES, DISPUTES, ORDERS, REFUNDS, Entry, ListKind
from projections.lists.whole import WholeList

FileFormat = Literal["csv", "jsonl"]
MEDIA_TYPES: dict[FileFormat, str] = {"csv": "text/csv", "jsonl": "application/x-ndjson"}

# Given an object's view and its entry. A column with none is the view's field of the same name.
_Cell = Callable[[Any, Entry], object]


def _fields(*names: str) -> dict[str, _Cell | None]:
    return dict.fromkeys(names)


def _failure(field: str) -> dict[str, _Cell | None]:
    def part(name: str) -> _Cell:
        return lambda view, _: getattr(getattr(view, field), name, None)

    return {f"{field}_code": part("code"), "decline_code": part("decline_code"), f"{field}_message": part("message")}


_OF_THE_CHARGE: dict[str, _Cell | None] = {
    "charge": None,
    "charge_reference": lambda _, entry: entry.charge.reference,
    "customer": lambda _, entry: entry.charge.terms.customer,
}
_TIMES = _fields("created_at", "updated_at")
_COLUMNS: dict[ListKind[Any], dict[str, _Cell | None]] = {
    ORDERS: {
        **_fields("reference", "state", "amount", "currency", "customer", "charge"),
        "attempts": lambda view, _: len(view.attempts),
        **_failure("last_failure"),
        **_TIMES,
    },
    CHARGES: {
        **_fields("id", "reference", "attempt", "status", "amount", "amount_captured", "amount_refunded"),
        "amount_disputed": lambda _, entry: entry.charge.amount_disputed,
        **_fields("amount_reversed", "currency", "customer", "description"),
        "card_brand": lambda view, _: view.card and view.card.brand,
        "card_last4": lambda view, _: view.card and view.card.last4,
        **_failure("failure"),
        **_fields("cancel_reason", "merged_into", "provider_customer", "provider_payment_id", "provider_charge_id"),
        **_TIMES,
    },
    REFUNDS: {
        **_fields("id", "status", "amount", "currency"),
        **_OF_THE_CHARGE,
        **_fields("actor", "on_behalf_of", "reason", "note", "reference"),
        "failure_code": lambda view, _: view.failure and view.failure.code,
        **_fields("provider_refund_id", "bank_reference"),
        **_TIMES,
    },
    DISPUTES: {
        **_fields("id", "status", "amount", "amount_withdrawn", "currency"),
        **_OF_THE_CHARGE,
        "reason": None,
        **_TIMES,
    },
}


async def file_text(
    services: Services, whole: WholeList[Any], file_format: FileFormat, with_addresses: bool, for_excel: bool = False
) -> AsyncGenerator[str]:
    kind, zone = whole.selection.kind, services.settings.timezone
    headings = [*_COLUMNS[kind], *(["email"] if with_addresses else [])]
    if whole.selection.wanted.changed_since is not None and "removed" in kind.table.c:
        headings.append("removed")

    def row(entry: Entry | str, addresses: dict[str, str]) -> list[object]:
        if isinstance(entry, str):
            return [entry, *[None] * (len(headings) - 2), "true"]
        cells = _cells(kind, kind.view(entry, whole.mode), entry, zone)
        if with_addresses:
            cells.append(addresses.get(entry.charge.terms.payer or ""))
        return cells + [None] * (len(headings) - len(cells))

    def line(entry: Entry | str, addresses: dict[str, str]) -> str:
        if isinstance(entry, str):
            fields = {"id": entry, "removed": True}
        else:
            fields = kind.view(entry, whole.mode).model_dump(mode="json")
            fields |= {"email": addresses.get(entry.charge.terms.payer or "")} if with_addresses else {}
        text = orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE).decode()
        # JSON allows these bare, but many readers of lines break at them.
        return text.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")

    if file_format == "csv":
        # Without the byte-order mark, Excel misreads every accent. With it, programs misread the first heading.
        yield "\ufeff" * for_excel + "".join(csv_lines([headings]))
    async with aclosing(whole.batches(services.store)) as batches:
        async for batch in batches:
            payers = (entry.charge.terms.payer for entry in batch if isinstance(entry, Entry))
            addresses = await addresses_of(services.database.run, payers) if with_addresses else {}
            if file_format == "csv":
                yield "".join(csv_lines(row(entry, addresses) for entry in batch))
            else:
                yield "".join(line(entry, addresses) for entry in batch)


def file_response(
    services: Services, whole: WholeList[Any], file_format: FileFormat, with_addresses: bool, for_excel: bool = False
) -> StreamingResponse:
    headers = {
        "Content-Disposition": f'attachment; filename="{whole.selection.kind.name}-{whole.position}.{file_format}"',
        "Onceledger-Position": str(whole.position),
        "Onceledger-Hash": whole.hash,
        "Onceledger-Count": str(whole.count),
    }
    text = file_text(services, whole, file_format, with_addresses, for_excel)
    return StreamingResponse(text, headers=headers, media_type=MEDIA_TYPES[file_format])


def _cells(kind: ListKind[Any], view: Any, entry: Entry, zone: ZoneInfo) -> list[object]:
    cells: list[object] = []
    for name, cell in _COLUMNS[kind].items():
        value: Any = cell(view, entry) if cell else getattr(view, name)
        if isinstance(value, datetime):
            value = value.astimezone(zone).isoformat(" ", "seconds")
        elif name.startswith("amount"):
            value = major_units(value, view.currency)
        cells.append(value)
    return cells
