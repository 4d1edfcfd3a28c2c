"""Two callers of the guard for one order, and mistakes in the guard that the search must find."""

import pytest

from tests.exhaustive.guard_model import GuardModel
from tests.exhaustive.search import search
from tests.simulation import planted_in_guard
from tests.simulation.world import Violation


def endings(case, faults):
    """For each way in which it can end: the status and amount of the order's charges."""
    ends = search(GuardModel(case, repeats=False, apart=True), faults).ends
    return {tuple((charge.status, charge.terms.amount) for charge in state[0].charges()) for state in ends}


def test_a_job_that_runs_twice_at_once_pays_once():
    assert endings("twins", faults=0) == {(), (("succeeded", 12_000),)}


def test_whichever_tab_a_browser_pays_with_one_fault_the_order_is_paid_once():
    assert endings("tabs", faults=1) >= {
        (("succeeded", 12_000),),
        (("canceled", 12_000), ("succeeded", 24_000)),
        (("canceled", 12_000), ("pending", 24_000)),
    }


@pytest.mark.parametrize(
    ("plant", "case", "broken", "told"),
    [
        (planted_in_guard.an_order_id_taken_for_the_same_buyer, "strangers", "privacy|rule 12", "caller 2"),
        (planted_in_guard.a_refused_cancel_taken_for_an_end, "tabs", "rule [19]", "a browser pays"),
        (planted_in_guard.a_spare_handed_out, "tabs", "rule [19]", "a browser pays"),
        (planted_in_guard.a_new_key_taken_for_a_new_refund, "refunds", "rule 5", "POST /v1/refunds"),
    ],
)
def test_a_planted_fault_is_found_and_its_steps_are_told(monkeypatch, plant, case, broken, told):
    plant(monkeypatch)

    with pytest.raises(Violation, match=f"(?s)({broken}).*{told}"):
        search(GuardModel(case, repeats=False, apart=True), faults=0)
