"""The one meaning of "alike": who is the same payer, and what speaks against charges being one purchase."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from operator import attrgetter, countOf
from typing import NamedTuple

from ledger.domain.payment import Charge
from ledger.domain.references import PLACEHOLDERS

DEFAULT_WINDOW_SECONDS = 600
FURTHEST_APART = timedelta(days=5)

# What can speak against a group, in the words that reports give.
DIFFERENT_REFERENCES = "different references"
DIFFERENT_DESCRIPTIONS = "different descriptions"
DIFFERENT_INVOICES = "different invoices"
DIFFERENT_ADDRESSES = "different email addresses"
DIFFERENT_CUSTOMERS = "different customers"
DIFFERENT_CARDS = "different cards"
DIFFERENT_AMOUNTS = "different amounts"
FAR_APART = "more than five days apart"
IN_A_SERIES = "part of a series under one reference"
KEPT_ELSEWHERE = "one is kept by another group"
ANOTHER_SHOPS = "one may be another shop's"
UNCLEAR = "others like them are separate purchases"

THIS_LEDGER = "this ledger"


class Candidate(NamedTuple):
    """A charge as the rules see it. `left` is what has not gone back and is not about to."""

    id: str
    provider_id: str
    created_at: datetime
    amount: int
    currency: str
    left: int
    person: str | None  # the customer, under one name for all the ids that are known to be theirs
    reference: str | None = None
    description: str | None = None
    customer: str | None = None
    provider_customer: str | None = None
    payer: str | None = None  # an email address's token or, in a file, the address in lower case
    fingerprint: str | None = None
    invoice: str | None = None
    made_by: str | None = None  # the ledger that made it, and so enforced its reference
    stream: str = ""
    dismissed: bool = False
    dismissed_beside: str | None = None  # see `Dismissal.beside`
    adopted: bool = False  # see `Charge.adopted`


Fact = Callable[[Candidate], str | None]
PERSON: Fact = attrgetter("person")
REFERENCE: Fact = attrgetter("reference")
ADDRESS: Fact = attrgetter("payer")
CARD: Fact = attrgetter("fingerprint")
INVOICE: Fact = attrgetter("invoice")
MAKER: Fact = attrgetter("made_by")
ADOPTED = attrgetter("adopted")
CUSTOMER_IDS: tuple[Fact, Fact] = (attrgetter("customer"), attrgetter("provider_customer"))

# A difference in any of these speaks against, whatever else agrees.
TELLING: dict[str, Fact] = {
    DIFFERENT_REFERENCES: REFERENCE,
    DIFFERENT_DESCRIPTIONS: attrgetter("description"),
    DIFFERENT_INVOICES: INVOICE,
    DIFFERENT_ADDRESSES: ADDRESS,
}
_EVIDENCE = attrgetter(
    "reference", "description", "invoice", "payer", "customer", "provider_customer", "fingerprint", "adopted"
)


def candidate_of(stream: str, charge: Charge) -> Candidate:
    """One that has taken no money yet is weighed as if it had."""
    terms, dismissal = charge.terms, charge.dismissal
    return Candidate(
        id=charge.id,
        provider_id=charge.provider_charge_id or charge.id,
        created_at=charge.created_at,
        amount=charge.amount_captured or terms.amount,
        currency=charge.currency,
        left=charge.amount_left if charge.amount_captured else terms.amount,
        person=terms.customer or terms.provider_customer,
        reference=None if charge.is_imported and charge.reference in PLACEHOLDERS else charge.reference,
        description=terms.description,
        customer=terms.customer,
        provider_customer=terms.provider_customer,
        payer=terms.payer,
        fingerprint=charge.card.fingerprint if charge.card else None,
        invoice=terms.invoice,
        made_by=None if charge.is_imported else THIS_LEDGER,
        stream=stream,
        dismissed=dismissal is not None,
        dismissed_beside=dismissal.beside if dismissal else None,
        adopted=charge.adopted,
    )


def payer_name(charge: Candidate) -> str:
    """One name to count payers by. A charge that names nobody counts as somebody new."""
    return charge.person or charge.payer or charge.fingerprint or charge.id


def same_payer(one: Candidate, other: Candidate) -> bool:
    """They share a customer, an email address or a card."""
    return any(_share((one, other), fact) for fact in (PERSON, *CUSTOMER_IDS, ADDRESS, CARD))


def against(charges: Sequence[Candidate]) -> tuple[str, ...]:
    """What speaks against these, given in order of time, being one purchase. Having no value is no difference."""
    first, last = charges[0], charges[-1]
    far = (FAR_APART,) if abs(last.created_at - first.created_at) > FURTHEST_APART else ()
    one_order = first.made_by and _share(charges, MAKER) and _share(charges, REFERENCE)
    if one_order:
        return ()
    if len(charges) == 2 and _EVIDENCE(first) == _EVIDENCE(last):
        return far
    doubts = [doubt for doubt, fact in TELLING.items() if differ(charges, fact)]
    if not _share(charges, ADDRESS):
        if any(differ(charges, fact) for fact in CUSTOMER_IDS) and not _share(charges, CARD):
            doubts.append(DIFFERENT_CUSTOMERS)
        if differ(charges, CARD) and not _share(charges, REFERENCE):
            doubts.append(DIFFERENT_CARDS)
    if not doubts and _may_be_another_shops(charges):
        doubts.append(ANOTHER_SHOPS)
    return (*doubts, *far)


def _may_be_another_shops(charges: Sequence[Candidate]) -> bool:
    """Shops that share an account may share an order number, so an adopted payment needs our payer as well."""
    ours = next(filter(MAKER, charges), None)
    if ours is None or not _share(charges, REFERENCE):
        return False
    return not all(same_payer(ours, charge) for charge in filter(ADOPTED, charges))


def differ(charges: Sequence[Candidate], fact: Fact) -> bool:
    values = filter(None, map(fact, charges))
    return any(map(next(values, "").__ne__, values))


def _share(charges: Sequence[Candidate], fact: Fact) -> bool:
    value = fact(charges[0])
    return bool(value) and value == fact(charges[-1]) and countOf(map(fact, charges), value) == len(charges)
