"""The simulation has teeth: each of these mistakes, patched into the product from outside, is caught."""

from itertools import count, islice

import pytest

from tests.simulation import planted, planted_in_guard
from tests.simulation.provider import Network
from tests.simulation.runs import play, replay
from tests.simulation.world import Violation, theme_of

_MOST_HISTORIES = 1500


def first_failure(theme=None):
    for seed in islice((seed for seed in count() if theme_of(seed) == theme), _MOST_HISTORIES):
        if error := play(seed)[1]:
            return seed, error
    pytest.fail(f"nothing was caught in {_MOST_HISTORIES} histories")


@pytest.mark.parametrize(
    ("plant", "broken", "theme"),
    [
        (planted.a_fresh_intent_on_each_retry, "rule [13]|verify: .* second payment", None),
        (planted.confirming_before_the_commit, "rule 3", None),
        (planted.a_timeout_taken_as_a_failed_charge, "rule 4", None),
        (planted.a_timeout_taken_as_a_failed_refund, "rule 4", None),
        (planted.a_refund_repeated_without_reading, "rule [45]", "broken lists"),
        (planted.pending_refunds_not_reserved, "rule 6", None),
        (planted.no_cancel_before_failure, "rule 1: chg_.* was freed", None),
        (planted.refusing_before_looking_for_the_key, "rule 2", "lost refunds"),
        (planted.a_succeeded_refund_taken_as_final, "rule 9", None),
        (planted.the_pause_ignored, "pause", "other code"),
        (planted.a_restore_unnoticed, "rule [19]|progress", "restore"),
        (planted.a_known_id_taken_to_mean_that_nothing_was_forgotten, "restore: .* still forgotten", "restore"),
        (planted.a_spare_taken_for_forgotten_work, "restart", None),
        (planted.one_table_of_units_for_every_provider, "rule 1[03]", None),
        (planted.a_list_cut_short_taken_as_whole, "rule [459]|cleanup", "broken lists"),
        (planted.the_same_page_read_for_ever, "progress", None),
        (planted.a_found_payment_taken_on_its_id_alone, "rule 13", "restore"),
        (planted.one_payment_left_under_two_names, "cleanup|rule 9", "other code"),
        (planted.a_resend_asked_nothing, "rule 4: .* had turned up", "lost refunds"),
        (planted.a_refused_retry_taken_as_a_failed_refund, "rule 4: .* tries", None),
        (planted.both_of_a_pair_refunded_by_hand, "cleanup", "other code"),
        (planted.a_returned_charge_taken_as_paying, "rule 12|cleanup", "other code"),
        (planted.a_cancelled_charge_revived_in_silence, "rule 9: .* nobody is told", "restore"),
        (planted.a_question_asked_only_once, "rule 4: .* nobody is asked", "odd statuses"),
        (planted.a_new_key_for_every_try, "rule 14", "storm"),
        (planted.a_voucher_cancelled_for_ever, "rule 14", None),
        (planted.a_batch_moved_to_the_checkouts_lane, "lanes", None),
        (planted.refunds_never_counted_against_a_limit, "limit", None),
        (planted_in_guard.a_timeout_answered_as_a_decline, "rule 4: .* card error", "guard"),
        (planted_in_guard.an_order_id_taken_for_the_same_buyer, "privacy|rule 12", "guard"),
        (planted_in_guard.a_spare_handed_out, "rule 1: .* from a browser", "guard"),
        (planted_in_guard.a_new_key_taken_for_a_new_refund, "rule 5: the refund", "guard refunds"),
        (planted_in_guard.the_pause_looked_at_only_on_arrival, "rule 1|pause|restore", "guard restore"),
    ],
)
def test_a_planted_fault_is_caught_and_its_seed_replays(plant, broken, theme):
    with pytest.MonkeyPatch.context() as patch:
        plant(patch)
        seed, error = first_failure(theme)
        with pytest.raises(Violation, match=broken):
            raise error
        assert replay(seed).endswith(f"FAILED: Violation: {error}")

    assert play(seed)[1] is None


def test_the_first_gap_of_rule_5_is_real(monkeypatch):
    monkeypatch.setattr(Network, "_is_in_the_gap", lambda *_: False)

    _, error = first_failure("broken lists")

    assert "was made 2 times" in str(error)
