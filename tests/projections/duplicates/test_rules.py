from datetime import timedelta
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from ledger.domain.provider_states import OwnershipTag
from projections.duplicates.alike import Candidate, against, same_payer
from projections.duplicates.files import report_on
from projections.duplicates.rules import DuplicateFilter, find_groups, look_alikes_in, window_in
from projections.duplicates.summary import histogram, totals_of
from tests.support.exports import FRIDAY, row, tag_of

NOBODY = {"provider_customer": None}
HOUR, DAY = 3600, 86400
MADE_HERE = tag_of("ldg_1", "1")


def groups_of(*rows, **wanted):
    return report_on(rows, DuplicateFilter(**wanted)).groups


def shape(groups):
    """Such as "certain a bc": the grade, the kept charge and its duplicates."""
    return sorted(f"{g.confidence} {g.keep.id[3:]} {''.join(c.id[3:] for c in g.duplicates)}" for g in groups)


def ours(customer):
    return OwnershipTag("ldg_other", "chg_other", customer=customer)


CASES = {
    "what an order's duplicate says speaks against a third charge": (
        [row("a", reference="1"), row("b", 30, reference="1", description="Hat"), row("c", 60, description="Scarf")],
        ["certain a b", "possible a c"],
    ),
    "one reference is certain for five days, on any card": (
        [row("a", reference="1", fingerprint="f"), row("b", 5 * DAY, reference="1", fingerprint="g", **NOBODY)],
        ["certain a b"],
    ),
    "a new customer for each try is one payer by address": (
        [row("a", email="k@x.example"), row("b", 30, email="k@x.example", provider_customer="cus_2")],
        ["likely a b"],
    ),
    "or by card": (
        [row("a", fingerprint="f"), row("b", 30, fingerprint="f", provider_customer="cus_2")],
        ["likely a b"],
    ),
    "a card that three customers use for their own orders does not make them one": (
        [row(n, k, reference=n, fingerprint="f", provider_customer=f"cus_{k % 3}") for k, n in enumerate("abcde")],
        ["possible a d", "possible b e"],
    ),
    "a second card under one address is no doubt": (
        [row("a", email="k@x.example", fingerprint="f"), row("b", 30, email="k@x.example", fingerprint="g")],
        ["likely a b"],
    ),
    "a copy with no reference shows although it came before its month of a series": (
        [row("x", 30 * DAY - 9), *(row(name, month * 30 * DAY, reference="1") for month, name in enumerate("abc"))],
        ["likely b x", "possible a bc"],
    ),
    "a real pair shows among guests who share a customer": (
        [row(name, at, email=f"{who}@x.example") for name, at, who in zip("abcd", (0, 9, 20, 31), "hiji", strict=True)],
        ["likely b d", "possible a bc"],
    ),
    "a real pair shows beside another customer's order of that number": (
        [row("a", reference="1", provider_customer="cus_2"), row("b", 5, reference="1"), row("c", 9, reference="1")],
        ["certain b c", "possible a b"],
    ),
    "a real pair shows in a daily series": (
        [row(name, at, reference="1") for name, at in zip("abcd", (0, DAY, DAY + 30, 2 * DAY), strict=True)],
        ["certain b c", "possible a bd"],
    ),
    "a late retry does not join two days of a series": (
        [row(name, at * HOUR, reference="1") for name, at in zip("abcd", (0, 24, 34, 48), strict=True)],
        ["certain b c", "possible a bd"],
    ),
    "a series stays one when a part of it has gone back": (
        [row("a", reference="1"), row("b", DAY, reference="1", refunded=4999), row("c", 2 * DAY, reference="1")],
        ["possible a c"],
    ),
    "renewals are not listed, at whatever price": (
        [row(n, 30 * DAY * k, 100 + k // 2, reference="1", invoice=f"in_{n}") for k, n in enumerate("abc")],
        [],
    ),
    "one month charged twice is": (
        [
            row("a", reference="1", invoice="in_1"),
            row("b", 30 * DAY - 9, reference="1"),
            row("c", 30 * DAY, reference="1", invoice="in_2"),
            row("d", 60 * DAY, reference="1", invoice="in_3"),
        ],
        ["certain b c"],
    ),
    "and so is an old invoice paid again": (
        [row(n, 30 * DAY * k, reference="1", invoice=f"in_{k % 2}") for k, n in enumerate("abc")],
        ["possible a c"],
    ),
    "a placeholder is no reference, and no difference": (
        [row("a", reference="undefined"), row("b", 1, reference="0"), row("c", 2, reference="0", **NOBODY)],
        ["likely a b"],
    ),
    "nor is a campaign, though a donor can still pay twice": (
        [row(n, k, reference="appeal", email=f"{min(k, 2)}@x.example", **NOBODY) for k, n in enumerate("abcd")],
        ["likely c d"],
    ),
    "three cards share a value only where there are no addresses": (
        [row(n, k, reference="1", fingerprint=n, **NOBODY) for k, n in enumerate("abc")]
        + [row(n, k, reference="2", fingerprint=n, email="k@x.example", **NOBODY) for k, n in enumerate("def")],
        ["certain d ef"],
    ),
    "the ledger's own charge is kept": (
        [row("a", reference="1"), row("b", 1, reference="1", tag=MADE_HERE), row("c", 2, reference="1")],
        ["certain b ac"],
    ),
    "nothing speaks against two that the ledger made for one order": (
        [
            row("a", reference="1", tag=MADE_HERE, email="k@x.example"),
            row("b", 9 * DAY, reference="1", tag=MADE_HERE, email="l@x.example"),
            row("c", 20 * DAY, reference="1", tag=tag_of("ldg_2", "1"), email="m@x.example"),
        ],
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
    "a charge that could be either order's stays in doubt when one order's own is refunded": (
        [row("a", reference="1"), row("b", 1), row("c", 2, reference="2", refunded=4999)],
        ["possible a b"],
    ),
    "so does one that could be either payment under a reference": (
        [
            row("a", reference="1", description="Deposit"),
            row("b", 1, reference="1"),
            row("c", 2, reference="1", description="Balance", refunded=4999),
        ],
        ["possible a b"],
    ),
    "a refunded purchase casts no doubt on a pair that is plainly another": (
        [row("a", description="Tea", refunded=4999), row("b", 1, description="Milk"), row("c", 2, description="Milk")],
        ["likely b c"],
    ),
    "a refunded charge bridges no gap": ([row("a"), row("b", 600, refunded=4999), row("c", 1200)], []),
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
    "a card links those who name no customer or address": (
        [
            row("a", email="one@example.com", fingerprint="f"),
            row("b", 1, email="one@example.com", fingerprint="f", **NOBODY),
            row("c", 2, fingerprint="f", **NOBODY),
            row("d", 3, fingerprint="f", **NOBODY),
        ],
        ["likely a bcd"],
    ),
    "charges with no payer are nobody's duplicates": ([row("a", **NOBODY), row("b", 1, **NOBODY)], []),
    "two names are one person once any charge has both": (
        [row("a", tag=ours("c-1"), **NOBODY), row("b", 1), row("c", 10**6, 100, tag=ours("c-1"))],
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


@pytest.mark.parametrize(
    ("doubt", "one", "other"),
    [
        ("different email addresses", {"email": "k@x.example"}, {"email": "l@x.example"}),
        ("different customers", {}, {"provider_customer": "cus_2"}),
        ("different invoices", {"invoice": "in_1"}, {"invoice": "in_2", "seconds": DAY}),
        ("different descriptions", {"description": "Deposit"}, {"description": "Balance"}),
        ("more than five days apart", {}, {"seconds": 5 * DAY + 1}),
        ("different cards", {"fingerprint": "f", "reference": None}, {"fingerprint": "g"}),
        ("different references", {}, {"reference": "2"}),
    ],
)
def test_each_doubt_alone_makes_a_pair_possible_and_is_named(doubt, one, other):
    (group,) = groups_of(row("a", **{"reference": "1"} | one), row("b", **{"reference": "1", "seconds": 1} | other))

    assert (group.confidence, group.against) == ("possible", (doubt,))
    assert group.why.endswith(f"; against: {doubt}")
    assert group.why.count(doubt) == 1


OURS = Candidate("ch_a", "a", FRIDAY, 1, "ZAR", 1, "c-1", "order-1", None, "c-1", "cus_1", "k", "f", made_by="ldg_1")


def other_codes(name, **facts):
    return Candidate(f"ch_{name}", name, FRIDAY, 1, "ZAR", 1, None, "order-1", **facts)


@pytest.mark.parametrize("payer", [{}, {"fingerprint": "g"}])
def test_an_adopted_payment_that_shares_no_payer_with_ours_may_be_another_shops(payer):
    (group,) = find_groups([OURS, other_codes("b", adopted=True, **payer)], 600)

    assert (group.confidence, group.against) == ("possible", ("one may be another shop's",))


@pytest.mark.parametrize("payer", [{"provider_customer": "cus_1"}, {"payer": "k"}, {"fingerprint": "f"}])
def test_an_adopted_payment_of_our_payer_is_certain(payer):
    assert shape(find_groups([OURS, other_codes("b", adopted=True, **payer)], 600)) == ["certain a b"]


def test_an_imported_payment_needs_no_payer_even_beside_an_adopted_one():
    groups = find_groups([OURS, other_codes("b"), other_codes("c", adopted=True)], 600)

    assert shape(groups) == ["certain a b", "possible a c"]


def test_two_adopted_payments_need_no_payer():
    assert shape(find_groups([other_codes(name, adopted=True) for name in "ab"], 600)) == ["certain a b"]


def test_a_wide_window_makes_no_series_or_renewal_likely():
    daily = [row(name, DAY * day, reference="1") for day, name in enumerate("abc")]
    renewed = [row(name, 2 * DAY * k, 100, reference="2", invoice=name) for k, name in enumerate("de")]

    (group,) = groups_of(*daily, *renewed, window_seconds=30 * DAY)

    assert (shape([group]), group.against) == (["possible a bc"], ("part of a series under one reference",))


def either(*values):
    return some.sampled_from([None, *values])


tangled = some.fixed_dictionaries(
    {
        "seconds": some.sampled_from([1, 31, 501, 1001, DAY + 1, DAY + 31, 2 * DAY + 1, 9 * DAY + 1]),
        "reference": either("1", "1", "2"),
        "provider_customer": either("cus_1", "cus_1", "cus_2"),
        "email": either(None, "k@x.example", "l@x.example"),
        "fingerprint": either(None, "f", "g"),
        "invoice": either(None, None, "in_1", "in_2"),
        "description": either(None, None, "Tea", "Milk"),
    }
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(some.lists(tangled, min_size=2, max_size=9), some.sampled_from([600, 10 * DAY]))
def test_nothing_speaks_against_any_two_of_a_sure_group_and_no_charge_is_extra_twice(made, window):
    groups = groups_of(*(row(number, **fields) for number, fields in enumerate(made)), window_seconds=window)
    extras = [charge.id for group in groups for charge in group.duplicates]
    sure = [group for group in groups if group.confidence != "possible"]

    assert len(extras) == len(set(extras))
    assert all(bool(group.against) == (group.confidence == "possible") for group in groups)
    assert not [pair for group in sure for pair in combinations(group.members, 2) if against(pair)]
    assert {group.keep.id for group in sure}.isdisjoint(charge.id for group in sure for charge in group.duplicates)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(some.lists(some.tuples(some.booleans(), either("Tea", "Milk")), min_size=3, max_size=6), some.integers(0, 2))
def test_a_refund_makes_no_two_charges_likely_that_were_not(made, refunded):
    def likely_pairs(gone):
        charges = [
            Candidate(f"{n}", f"{n}", FRIDAY, 1, "ZAR", int(n != gone), "c-1", f"order-{n}" if named else None, words)
            for n, (named, words) in enumerate(made)
        ]
        likely = (group for group in find_groups(charges, 600) if group.confidence == "likely")
        return {pair for group in likely for pair in combinations([charge.id for charge in group.members], 2)}

    assert likely_pairs(gone=refunded) <= likely_pairs(gone=None)


def test_look_alikes_differ_in_nothing_but_the_reference():
    one = Candidate("a", "a", FRIDAY, 1, "ZAR", 1, "c-1", "order-1", fingerprint="f")
    other = one._replace(id="b", reference="order-2", person=None)

    def look_alike(*pair):
        return any(look_alikes_in(group) for group in find_groups(pair, 600))

    assert same_payer(one, other)
    assert look_alike(one, other)
    assert not look_alike(one._replace(payer="k"), other._replace(payer="l"))
    assert not look_alike(one, other._replace(fingerprint=None))
    assert not look_alike(one, other._replace(created_at=FRIDAY + timedelta(seconds=601)))


def test_open_payments_are_pending_and_in_no_group():
    rows = [
        *(row(name, 1, reference="1", state="processing") for name in "ab"),
        *(row("c", 2, 200, reference="2"), row("d", 3, 200, reference="2", state="authorized")),
        *(row("e", 4, 300, reference="3", state="processing"), row("e", 4, 300, reference="3")),
        row("f", 5, 400, reference="4", invoice="in_1"),
        row("g", 30 * DAY, 400, reference="4", invoice="in_2", state="processing"),
    ]

    report = report_on(rows, DuplicateFilter())

    assert (report.groups, shape(report.pending), report.charges) == ([], ["certain a b", "certain c d"], 3)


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
