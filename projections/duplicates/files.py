"""The report on an export, which needs no database."""

from collections import Counter
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import orjson

from ledger.domain import ids
from ledger.domain.observe.export_rows import ExportedCharge
from ledger.domain.provider_states import OwnershipTag
from projections.duplicates.alike import Candidate
from projections.duplicates.links import Links
from projections.duplicates.rules import BY_TIME_AND_ID, DuplicateFilter, Group, find_pending, weigh
from projections.duplicates.summary import void_cautions

_CHARGES_AT_ONCE = 1000
_STATUSES = {None: "succeeded", "processing": "pending", "authorized": "authorized"}


class FileReport(NamedTuple):
    groups: list[Group]
    pending: list[Group]
    unpaid: dict[str, str]  # the state of each charge that has taken no money yet
    charges: int
    skipped: Counter[str]
    cautions: list[str]


def report_on(rows: Iterable[ExportedCharge], wanted: DuplicateFilter) -> FileReport:
    paid: dict[str, Candidate] = {}
    waiting: dict[str, tuple[Candidate, str]] = {}
    people, listed_twice = Links[str](), 0
    for row in rows:
        charge = _candidate(row)
        if charge.customer and charge.provider_customer:
            people.link(charge.customer, charge.provider_customer)
        if row.state != "succeeded":
            waiting[row.id] = charge, row.state
        elif (first := paid.setdefault(row.id, charge)) is not charge:
            listed_twice += 1
            paid[row.id] = min(first, charge, key=attrgetter("left"))
    unpaid = {charge_id: state for charge_id, (_, state) in waiting.items() if charge_id not in paid}
    charges = list(paid.values())
    del paid
    if people.linked:
        for place, charge in enumerate(charges):
            if charge.person and (person := people.root(charge.person)) != charge.person:
                charges[place] = charge._replace(person=person)

    order = BY_TIME_AND_ID
    if not any(charge.created_at.second for charge in charges):
        # A spreadsheet has dropped the seconds. Within a minute, only the order of the rows still tells.
        order = attrgetter("created_at")
        if charges and charges[0].created_at >= charges[-1].created_at:
            charges.reverse()
    groups, void = weigh(charges, wanted.window_seconds, order)

    contested = [waiting[charge_id][0] for charge_id in unpaid]
    if references := {charge.reference for charge in contested if charge.reference}:
        contested += [charge for charge in charges if charge.reference in references]
    return FileReport(
        groups=wanted.select(groups),
        pending=wanted.select(find_pending(contested, unpaid.keys())),
        unpaid=unpaid,
        charges=len(charges),
        skipped=+Counter({"listed twice": listed_twice}),
        cautions=void_cautions(void),
    )


def _candidate(row: ExportedCharge) -> Candidate:
    ours, maker = (row.tag.customer, _maker(row.tag)) if row.tag else (None, None)
    return Candidate(
        id=row.id,
        provider_id=row.id,
        created_at=row.created_at,
        amount=row.amount,
        currency=row.currency,
        left=row.left if row.refunded or row.dispute_status else row.amount,
        person=ours or row.provider_customer,
        reference=row.reference,
        description=row.description,
        customer=ours,
        provider_customer=row.provider_customer,
        payer=row.email and row.email.lower(),
        fingerprint=row.fingerprint,
        invoice=row.invoice,
        made_by=maker,
    )


def _maker(tag: OwnershipTag) -> str | None:
    derived = tag.reference and tag.attempt and ids.charge_id(tag.ledger_id, tag.reference, tag.attempt)
    return tag.ledger_id if derived == tag.subject_id else None


def pending_json(report: FileReport) -> list[dict[str, Any]]:
    return [
        {
            "reference": group.keep.reference,
            "confidence": group.confidence,
            "reasons": group.reasons,
            "against": group.against,
            "currency": group.currency,
            "charges": [_charge_json(c) | {"status": _STATUSES[report.unpaid.get(c.id)]} for c in group.members],
        }
        for group in report.pending
    ]


def json_pieces(groups: Iterable[Group], rest: dict[str, Any]) -> Iterator[bytes]:
    """The live report's shape, with what a file knows of each charge. In pieces: one group can hold a million."""
    yield b'{"data":['
    for number, group in enumerate(groups):
        head = {
            "id": group.id,
            "confidence": group.confidence,
            "reasons": group.reasons,
            "against": group.against,
            "currency": group.currency,
            "excess": group.excess,
            "keep": _charge_json(group.keep),
        }
        yield b'%b\n%b,"duplicates":[' % (b"," if number else b"", _dumps(head)[:-1])
        for start in range(0, len(group.duplicates), _CHARGES_AT_ONCE):
            some = [_charge_json(charge) for charge in group.duplicates[start : start + _CHARGES_AT_ONCE]]
            yield (b"," if start else b"") + _dumps(some)[1:-1]
        yield b"]}"
    yield b"],\n%b\n" % _dumps(rest)[1:]


def _charge_json(charge: Candidate) -> dict[str, Any]:
    return {
        "id": charge.id,
        "provider_charge_id": charge.provider_id,
        "reference": charge.reference,
        "amount": charge.amount,
        "amount_refunded": charge.amount - charge.left,
        "currency": charge.currency,
        "customer": charge.customer,
        "provider_customer": charge.provider_customer,
        "email": charge.payer,
        "description": charge.description,
        "invoice": charge.invoice,
        "created_at": charge.created_at,
    }


def _dumps(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_UTC_Z)
