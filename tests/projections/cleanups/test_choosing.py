from datetime import timedelta

from hypothesis import given, settings
from hypothesis import strategies as some

from ledger.domain.payment import Charge
from ledger.domain.values import Terms
from projections.cleanups.choosing import choose
from projections.duplicates.alike import Candidate
from projections.duplicates.rules import find_groups
from tests.support.damage import FRIDAY

facts = some.tuples(
    some.sampled_from([None, "order-1", "order-2", "order-3"]),
    some.sampled_from(["ann", "bo"]),
    some.sampled_from([100, 100, 200]),
    some.integers(0, 20),
)


def planned(made, keep, confidence=("certain", "likely", "possible"), keep_ids=(), kept_before=()):
    candidates, charges = [], {}
    for number, (reference, person, amount, minute) in enumerate(made):
        name, at = f"chg_{number}", FRIDAY + timedelta(minutes=minute)
        candidates.append(Candidate(name, name, at, amount, "USD", amount, person, reference))
        state = {"amount_captured": amount, "kept": int(name in kept_before)}
        charges[name] = Charge(
            name, reference, None, Terms(amount=amount, currency="USD"), "USD", at, "succeeded", **state
        )
    groups = [group for group in find_groups(candidates, 600) if group.confidence in confidence]
    return groups, *choose(groups, charges, keep, set(keep_ids), set())


names = some.sets(some.sampled_from([f"chg_{number}" for number in range(8)]), max_size=2)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(some.lists(facts, min_size=2, max_size=8), some.sampled_from(["earliest", "latest"]), names, names)
def test_no_charge_is_refunded_that_anything_rests_on(made, keep, keep_ids, kept_before):
    _, pairs, left_out = planned(made, keep, keep_ids=keep_ids, kept_before=kept_before)
    refunded = {pair.duplicate.id for pair in pairs}

    assert refunded.isdisjoint({pair.kept.id for pair in pairs} | keep_ids | kept_before)
    assert refunded.isdisjoint(left.charge for left in left_out)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(some.lists(facts, min_size=2, max_size=8))
def test_the_usual_plan_refunds_what_the_report_lists_and_keeping_the_latest_refunds_as_much(made):
    groups, pairs, left_out = planned(made, "earliest", ("certain", "likely"))
    _, other_way, _ = planned(made, "latest", ("certain", "likely"))

    assert {(p.duplicate.id, p.kept.id) for p in pairs} == {(d.id, g.keep.id) for g in groups for d in g.duplicates}
    assert left_out == []
    assert sorted(pair.duplicate.amount for pair in other_way) == sorted(pair.duplicate.amount for pair in pairs)


def refunds(pairs):
    return {pair.duplicate.id[4:]: pair.kept.id[4:] for pair in pairs}


def test_a_look_alike_goes_with_its_own_duplicates():
    made = [(f"order-{order}", "ann", 100, minute) for minute, order in enumerate("1122")]

    _, pairs, left_out = planned(made, "earliest")

    assert (refunds(pairs), left_out) == ({"1": "0", "2": "0", "3": "0"}, [])


def test_a_look_alike_that_an_earlier_cleanup_kept_stays_and_the_other_goes():
    _, pairs, left_out = planned(
        [("order-1", "ann", 100, 0), ("order-2", "ann", 100, 1)], "earliest", kept_before={"chg_1"}
    )

    assert (refunds(pairs), left_out) == ({"0": "1"}, [])


def test_an_order_is_not_refunded_whole_for_a_charge_of_another_amount():
    made = [("order-1", "ann", amount, minute) for minute, amount in enumerate((100, 200, 200))]

    _, pairs, left_out = planned(made, "earliest")

    assert (refunds(pairs), [left.charge for left in left_out]) == ({"2": "1"}, ["chg_1"])
