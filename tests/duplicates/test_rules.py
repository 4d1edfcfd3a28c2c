from datetime import timedelta

import pytest

from ledger.domain.reports import Mark
from projections.duplicates.files import report_on
from projections.duplicates.rules import Candidate, DuplicateFilter, find_groups, window_in
from projections.duplicates.summary import histogram, totals_of
from tests.duplicates.exports import FRIDAY, row

NOBODY = {"provider_customer": None}


def groups_of(*rows, **wanted):
    return report_on(rows, DuplicateFilter(**wanted)).groups


def shape(groups):
    """Such as "certain a bc": the grade, the kept charge and its duplicates."""
    return sorted(f"{g.confidence} {g.keep.id[3:]} {''.join(c.id[3:] for c in g.duplicates)}" for g in groups)


def ours(customer):
    return Mark("ldg_other", "chg_other", customer=customer)


CASES = {
    "one reference is certain at any distance, whoever paid": (
        [row("a", reference="1"), row("b", 10**7, reference="1", provider_customer="cus_2")],
        ["certain a b"],
    ),
    "each need only be within the window of the one before": (
        [row("a"), row("b", 600), row("c", 1200), row("d", 1801)],
        ["likely a bc"],
    ),
    "another amount, currency or payer is another purchase": (
        [row("a"), row("b", 1, 5000), row("c", 2, currency="USD"), row("d", 3, provider_customer="cus_2")],
        [],
    ),
    "a missing reference or description differs from none": (
        [row("a", reference="1"), row("b", 1, description="Tea")],
        ["likely a b"],
    ),
    "two references anywhere in a run make all of it possible": (
        [row("a", reference="1"), row("b", 1), row("c", 2, reference="2")],
        ["possible a bc"],
    ),
    "two descriptions make it possible": (
        [row("a", description="Tea"), row("b", 1, description="Milk")],
        ["possible a b"],
    ),
    "one reference with other amounts is possible": (
        [row("a", reference="1"), row("b", 9999, 100, reference="1"), row("c", 9999, currency="USD", reference="1")],
        ["possible a b", "possible a c"],
    ),
    "a charge that has gone back drops out, and the next is kept": (
        [row("a", reference="1", refunded=4999), row("b", 1, reference="1"), row("c", 2, reference="1")],
        ["certain b c"],
    ),
    "a dispute that took the funds returns the charge, and an inquiry does not": (
        [
            row("a", disputed=4999, dispute_status="lost"),
            row("b", 1, disputed=4999, dispute_status="warning_needs_response"),
            row("c", 2, disputed=4999, dispute_status="won"),
        ],
        ["likely b c"],
    ),
    "only a certain group's kept charge is compared by payer": (
        [row("a", reference="1"), row("b", 500, reference="1"), row("c", 1000)],
        ["certain a b"],
    ),
    "a kept charge is another group's duplicate only as possible": (
        [row("a"), row("b", 1, reference="1"), row("c", 2, reference="1")],
        ["certain b c", "possible a b"],
    ),
    "the same holds for one kept beside other amounts": (
        [row("a"), row("b", 1, reference="1"), row("c", 2, 100, reference="1")],
        ["possible a b", "possible b c"],
    ),
    "no charge is counted twice": (
        [row("a", 0, 100, reference="1"), row("b", 1), row("c", 2, reference="1")],
        ["likely b c"],
    ),
    "an address is one payer in any letter case": (
        [row("a", email="Buyer@Example.com", **NOBODY), row("b", 1, email="buyer@example.com", **NOBODY)],
        ["likely a b"],
    ),
    "the customer comes before the address, and the address before the card": (
        [
            row("a", email="one@example.com", fingerprint="f"),
            row("b", 1, email="one@example.com", fingerprint="f", **NOBODY),
            row("c", 2, fingerprint="f", **NOBODY),
            row("d", 3, fingerprint="f", **NOBODY),
        ],
        ["likely c d"],
    ),
    "charges with no payer are nobody's duplicates": ([row("a", **NOBODY), row("b", 1, **NOBODY)], []),
    "two names are one person once any charge has both": (
        [row("a", mark=ours("c-1"), **NOBODY), row("b", 1), row("c", 10**6, 100, mark=ours("c-1"))],
        ["likely a b"],
    ),
    "a row listed twice is not its own duplicate": ([row("a", reference="1"), row("a", reference="1")], []),
    "of two listings, the one with more refunded is believed": (
        [row("a"), row("b", 1), row("b", 1, refunded=4999), row("b", 1)],
        [],
    ),
    "without seconds, a newest-first file still shows which came first": (
        [row("z", 120, 100), row("a"), row("b")],
        ["likely b a"],
    ),
    "and so does an oldest-first one": ([row("b"), row("a"), row("z", 120, 100)], ["likely b a"]),
}


@pytest.mark.parametrize(("rows", "expected"), CASES.values(), ids=CASES)
def test_charges_are_grouped_by_the_rules(rows, expected):
    assert shape(groups_of(*rows)) == expected


def test_excess_is_what_remains_unrefunded_on_the_duplicates_in_their_own_currency():
    groups = groups_of(
        row("a", reference="1", refunded=1),
        row("b", 1, reference="1", refunded=999),
        row("c", 2, reference="1"),
        row("d", 3, 300, "JPY", reference="1"),
    )

    assert [tuple(dict(total).values()) for total in totals_of(groups)] == [
        ("ZAR", "certain", 1, 4000 + 4999),
        ("JPY", "possible", 1, 300),
    ]


def test_a_period_selects_whole_groups_by_their_duplicates_from_inclusive_to_exclusive():
    rows = row("a"), row("b", 10), row("c", 20)

    def at(seconds):
        return FRIDAY + timedelta(seconds=seconds)

    assert shape(groups_of(*rows, start=at(20))) == ["likely a bc"]
    assert groups_of(*rows, end=at(10)) == groups_of(*rows, start=at(11), end=at(20)) == []
    assert groups_of(*rows, confidence=["certain"]) == groups_of(*rows, window_seconds=9) == []


def test_an_id_follows_the_members_and_not_the_window_asked_for():
    (pair,) = groups_of(row("a"), row("b", 70))
    (same,) = groups_of(row("b", 70), row("a"), window_seconds=9999)
    (three,) = groups_of(row("a"), row("b", 70), row("c", 71))

    assert pair.id == same.id != three.id
    assert window_in(pair.id) == 70


def test_a_dismissed_charge_is_never_listed_but_still_bridges_a_gap():
    charges = [
        Candidate(f"ch_{name}", name, FRIDAY + timedelta(seconds=at), 1, "ZAR", 1, "c-1", dismissed=name in "bd")
        for name, at in zip("abcd", (0, 400, 800, 1390), strict=True)
    ]
    (group,) = find_groups(charges, 600)

    assert shape([group]) == ["likely a c"]
    assert [found.id for found in find_groups(charges, window_in(group.id))] == [group.id]


def test_a_straggler_does_not_flatten_the_histogram():
    groups = groups_of(*(row(str(n), 30 * n, reference="1") for n in range(21)), row("z", 10**6, reference="1"))

    bars = histogram(groups)

    assert [bar.duplicates for bar in bars] == [1, *[2] * 9, 1, 1]
    assert (bars[0].start, bars[0].end) == (FRIDAY, FRIDAY + timedelta(minutes=1))
