"""The simulation has teeth: each of these mistakes, patched into the product from outside, is caught."""

import pytest

from tests.simulation import planted
from tests.simulation.provider import Network
from tests.simulation.runs import play, replay
from tests.simulation.world import Violation

_MOST_HISTORIES = 3000


def first_failure():
    for seed in range(_MOST_HISTORIES):
        if error := play(seed)[1]:
            return seed, error
    pytest.fail(f"nothing was caught in {_MOST_HISTORIES} histories")


@pytest.mark.parametrize(
    ("plant", "broken"),
    [
        (planted.a_fresh_intent_on_each_retry, "rule [13]"),
        (planted.confirming_before_the_commit, "rule 3"),
        (planted.a_timeout_taken_as_a_failed_charge, "rule 4"),
        (planted.a_timeout_taken_as_a_failed_refund, "rule 4"),
        (planted.a_refund_repeated_without_looking, "rule [45]"),
        (planted.pending_refunds_not_reserved, "rule 6"),
        (planted.no_cancel_before_failure, "rule 1: chg_.* was freed"),
        (planted.refusing_before_looking_for_the_key, "rule 2"),
        (planted.a_succeeded_refund_taken_as_final, "rule 9"),
        (planted.the_pause_ignored, "pause"),
        (planted.one_table_of_units_for_every_provider, "rule 10"),
        (planted.a_list_cut_short_taken_as_whole, "rule [459]|cleanup"),
        (planted.the_same_page_read_for_ever, "progress"),
        (planted.a_found_payment_taken_on_its_id_alone, "rule 13"),
        (planted.one_payment_left_under_two_names, "cleanup|rule 9"),
        (planted.a_resend_asked_nothing, "rule 4: .* had turned up"),
        (planted.a_refused_retry_taken_as_a_failed_refund, "rule 4: .* tries"),
        (planted.both_of_a_pair_refunded_by_hand, "cleanup"),
        (planted.a_returned_charge_taken_as_paying, "rule 12|cleanup"),
        (planted.a_cancelled_charge_revived_in_silence, "rule 9: .* nobody is told"),
        (planted.a_question_asked_only_once, "rule 4: .* nobody is asked"),
        (planted.a_new_key_for_every_try, "rule 14"),
        (planted.a_voucher_cancelled_for_ever, "rule 14"),
        (planted.a_batch_moved_to_the_checkouts_lane, "lanes"),
    ],
)
def test_a_planted_fault_is_caught_and_its_seed_replays(plant, broken):
    with pytest.MonkeyPatch.context() as patch:
        plant(patch)
        seed, error = first_failure()
        with pytest.raises(Violation, match=broken):
            raise error
        assert replay(seed).endswith(f"FAILED: Violation: {error}")

    assert play(seed)[1] is None


def test_the_first_gap_of_rule_5_is_real(monkeypatch):
    monkeypatch.setattr(Network, "_is_in_the_gap", lambda *_: False)

    _, error = first_failure()

    assert "was made 2 times" in str(error)
