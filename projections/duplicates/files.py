"""The report on an export, which needs no database."""

from collections import Counter
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import orjson

from ledger.domain.exported import ExportedCharge
from projections.duplicates.people import People, payer_name
from projections.duplicates.rules import BY_TIME_AND_ID, Candidate, DuplicateFilter, Group, find_groups

_CHARGES_AT_ONCE = 1000


class FileReport(NamedTuple):
    groups: list[Group]
    charges: int
    skipped: Counter[str]


def report_on(rows: Iterable[ExportedCharge], wanted: DuplicateFilter) -> FileReport:
    by_id: dict[str, Candidate] = {}
    people, listed_twice = People(), 0
    for row in rows:
        charge_id, created_at, amount, currency, refunded, reference, description, theirs, email, card, mark = row[:11]
        ours = mark.customer if mark else None
        if ours and theirs:
            people.link(ours, theirs)
        email = email and email.lower()
        left = row.left if refunded or row.dispute_status else amount
        person = payer_name(ours, theirs, email, card)
        charge = Candidate(
            charge_id,
            charge_id,
            created_at,
            amount,
            currency,
            left,
            person,
            reference,
            description,
            ours,
            theirs,
            email,
        )
        if (first := by_id.setdefault(charge_id, charge)) is not charge:
            listed_twice += 1
            by_id[charge_id] = min(first, charge, key=attrgetter("left"))
    charges = list(by_id.values())
    del by_id
    if people.linked:
        for place, charge in enumerate(charges):
            if charge.person and (person := people.person(charge.person)) != charge.person:
                charges[place] = charge._replace(person=person)

    order = BY_TIME_AND_ID
    if not any(charge.created_at.second for charge in charges):
        # A spreadsheet has dropped the seconds. Within a minute, only the order of the rows still tells.
        order = attrgetter("created_at")
        if charges and charges[0].created_at >= charges[-1].created_at:
            charges.reverse()
    groups = wanted.select(find_groups(charges, wanted.window_seconds, order))
    return FileReport(groups, len(charges), +Counter({"listed twice": listed_twice}))


def json_pieces(groups: Iterable[Group], rest: dict[str, Any]) -> Iterator[bytes]:
    """The live report's shape, with what a file knows of each charge. In pieces: one group can hold a million."""
    yield b'{"data":['
    for number, group in enumerate(groups):
        head = {
            "id": group.id,
            "confidence": group.confidence,
            "reasons": group.reasons,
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
        "created_at": charge.created_at,
    }


def _dumps(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_UTC_Z)
