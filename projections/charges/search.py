"""The one search box. Every part of the query must match, and a part matches in any way that it can be read."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

from sqlalchemy import ARRAY, ColumnElement, Text, any_, column, false, func, literal, or_, select

from ledger.domain import ids
from ledger.domain.money import EXPONENTS
from ledger.domain.refusals import invalid
from ledger.domain.text import is_storable, stored_name
from ledger.store.payers import find_tokens
from ledger.store.tables import Name, stream_ids
from projections.charges.listing import known_currencies
from projections.charges.names import ledger_id
from projections.charges.query_parsing import amounts_in, days_in, is_currency, last4_in
from projections.charges.table import CAPTURED_IN_PART, REFERENCE_BACKWARDS, charges
from projections.engine.reader import Snapshot

MAX_CHARACTERS = 400
MAX_WORDS = 12

Condition = ColumnElement[bool]

# Words that people put between the facts, and the time of day that comes along with a pasted date.
_FILLER = re.compile(
    r"on|at|in|for|and|of|with|card|ending|ends|last|four|digits|order|ref|reference|customer|visa|mastercard|amex"
    r"|\W*|\d\d?:\d\d(:\d\d)?",
    re.IGNORECASE,
)
_WRAPPING = "#<>()[]\"'“”\u2018\u2019,;:."
_ORDER_NUMBER = re.compile(r"[0-9]{3,}")
_INVISIBLE = re.compile("[\u200b-\u200f\u202a-\u202e\u2060\ufeff]")


@dataclass(frozen=True, slots=True)
class Term:
    """`ways` is empty for words that mean nothing in this ledger."""

    text: str
    meanings: tuple[str, ...]
    ways: tuple[Condition, ...]

    @property
    def condition(self) -> Condition:
        return or_(false(), *self.ways)


# For each phrase that names something in the ledger: what it names, and how its charges are found.
_Named = defaultdict[str, list[tuple[str, Condition]]]


async def read_query(
    snapshot: Snapshot, query: str, zone: ZoneInfo, today: date, email_digest: Callable[[str], bytes]
) -> list[Term]:
    """Takes the longest run of words that means something, again and again. A whole reference wins over its parts."""
    if len(query) > MAX_CHARACTERS or not is_storable(query):
        raise invalid("q", f"must be at most {MAX_CHARACTERS} characters, with no NUL")
    words = re.sub(r"<(?=\S*@)", " <", _INVISIBLE.sub("", query)).split()
    phrases = {" ".join(words[a:b]) for a in range(len(words[:MAX_WORDS])) for b in range(a + 1, MAX_WORDS + 1)}
    whole = " ".join(words)
    spellings = {phrase: _spellings(phrase) for phrase in phrases}
    spellings[whole] = _spellings(whole) | {query, query.strip()}
    if "@" in whole:
        stored_under = await ledger_id(snapshot)
        for forms in spellings.values():
            forms |= {stored_name(stored_under, form) for form in forms}
    named = await _look_up(snapshot, set().union(*spellings.values()), email_digest)
    known = await known_currencies(snapshot)

    def term(phrase: str) -> Term:
        found = [reading for spelling in sorted(spellings[phrase]) for reading in named.get(spelling, ())]
        found += _readings(phrase.strip(",;"), known, zone, today)
        return Term(phrase, tuple(dict.fromkeys(meaning for meaning, _ in found)), tuple(way for _, way in found))

    if words and (as_one := term(whole)).ways:
        return [as_one]
    if len(words) > MAX_WORDS:
        raise invalid("q", f"must be at most {MAX_WORDS} words")
    terms: list[Term] = []
    for is_between, run in groupby(range(len(words)), lambda at: _is_between_numbers(words, at)):
        part = [words[at] for at in run]
        if not is_between:
            terms += _terms_in(part, term)
        elif (code := part[0].upper()) in EXPONENTS:
            terms.append(Term(part[0], ("currency",), (charges.c.currency == code,)))
    return terms or ([Term(whole, (), ())] if words else [])


def _is_between_numbers(words: list[str], at: int) -> bool:
    """In `4242 ZAR 49.99` the currency could go with either, so it is read alone."""
    is_inside = 0 < at < len(words) - 1
    return is_inside and is_currency(words[at]) and words[at - 1][-1].isdigit() and words[at + 1][0].isdigit()


def _terms_in(rest: list[str], term: Callable[[str], Term]) -> list[Term]:
    terms: list[Term] = []
    while rest:
        longest_first = (term(" ".join(rest[:length])) for length in range(len(rest), 0, -1))
        found = next((found for found in longest_first if found.ways), Term(rest[0], (), ()))
        # A mail program puts the person's name before their address.
        while re.match(r"<\S*@", found.text) and terms and not terms[-1].ways:
            terms.pop()
        if found.ways or not _FILLER.fullmatch(found.text.strip(_WRAPPING)):
            terms.append(found)
        rest = rest[len(found.text.split()) :]
    return terms


def _spellings(phrase: str) -> set[str]:
    bare = phrase.strip(_WRAPPING).removeprefix("mailto:")
    forms = (phrase, bare, bare.replace(" ", ""), bare.replace(" #", " ").replace(" ", "-"))
    return {spelling for form in forms for spelling in (form, form.lower(), form.upper()) if spelling}


def _readings(phrase: str, known: Collection[str], zone: ZoneInfo, today: date) -> Iterator[tuple[str, Condition]]:
    c = charges.c
    if last4 := last4_in(phrase):
        yield "last four digits", c.last4 == last4
    for amount, currency in sorted(amounts_in(phrase, known)):
        yield "amount", (c.amount == amount) & (c.currency == currency)
        yield "amount", (c.amount_captured == amount) & (c.currency == currency) & CAPTURED_IN_PART
    for day in sorted(days_in(phrase, today)):
        start = datetime.combine(day, time(), zone)
        yield "date", (c.created_at >= start) & (c.created_at < start + timedelta(days=1))


async def _look_up(snapshot: Snapshot, names: set[str], email_digest: Callable[[str], bytes]) -> _Named:
    c = charges.c
    named: _Named = defaultdict(list)
    owners = await snapshot.rows(select(stream_ids).where(stream_ids.c.id.in_(names)))
    owners = [row for row in owners if ids.is_payment_stream(row.stream)]
    payments = await snapshot.payments([*map(ids.payment_stream, names), *(row.stream for row in owners)])
    for some_id, stream in owners:
        if found := [charge.id for charge in payments[stream].charges if charge.has_id(some_id)]:
            named[some_id].append(("id", c.id.in_(found)))
    for name in names:
        if found := [charge.id for charge in payments[ids.payment_stream(name)].charges]:
            named[name].append(("reference", c.id.in_(found)))
    for name, way in await _references_like(snapshot, names):
        named[name].append(("reference", way))
    typed = func.unnest(literal(list(names), ARRAY(Text))).table_valued(column("name", Name)).render_derived()
    # Asked as "the next name from here", which only the index can answer, however common the planner thinks names are.
    ours, theirs = (
        select(held).where(held >= typed.c.name).order_by(held).limit(1).scalar_subquery()
        for held in (c.customer, c.provider_customer)
    )
    for name, customer, provider_customer in await snapshot.rows(select(typed.c.name, ours, theirs)):
        if name == customer:
            named[name].append(("customer", c.customer == name))
        if name == provider_customer:
            named[name].append(("customer", c.provider_customer == name))
    if emails := {email_digest(name): name.lower() for name in names if "@" in name}:
        for digest, token in (await find_tokens(snapshot.rows, emails)).items():
            named[emails[digest]].append(("email", c.payer == token))
    return named


async def _references_like(snapshot: Snapshot, names: set[str]) -> list[tuple[str, Condition]]:
    """The names that are a reference in another letter case, or the whole number that one ends in."""
    c, backwards = charges.c, REFERENCE_BACKWARDS
    typed = func.unnest(literal(list(names), ARRAY(Text))).table_valued(column("name", Name)).render_derived()
    key = func.reverse(func.lower(typed.c.name.collate("C")), type_=Name)
    following = select(backwards).where(c.reference.is_not(None), backwards >= key).order_by(backwards).limit(1)
    rows = await snapshot.rows(select(typed.c.name, key, following.scalar_subquery()))
    found: list[tuple[str, Condition]] = []
    for name, start, first in rows:
        if not first or not first.startswith(start):
            continue
        ways = [backwards == start] if first == start else []
        if _ORDER_NUMBER.fullmatch(name):  # whatever sorts before the digits or after them may stand before it
            ranges = ((start, start + "0"), (start + ":", start + "\U0010ffff"))
            ways = [(backwards >= low) & (backwards < high) for low, high in ranges]
        for way in (c.reference.is_not(None) & way for way in ways):
            if first == start or await snapshot.rows(select(c.id).where(way).order_by(backwards).limit(1)):
                # As ids, or the planner would walk the ledger by time in the hope of an early match.
                matching = select(c.id).where(way).correlate(None).scalar_subquery()
                found.append((name, c.id == any_(func.array(matching))))
    return found
