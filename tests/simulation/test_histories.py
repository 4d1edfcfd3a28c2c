import os
import subprocess
import sys

import pytest

from tests.simulation.runs import play_all, replay
from tests.simulation.world import FAULTS
from tests.support.repository import ROOT


def test_the_first_histories_hold_and_reach_every_fault_and_the_whole_lifecycle():
    tally = play_all(range(800))

    assert not tally.failures, replay(tally.failures[0].seed)
    expected = {
        *FAULTS,
        "CaptureRequested",
        "CancelRequested",
        "ChargeActionRequired",
        "ChargeProcessing",
        "ChargeImported",
        "ChargeKept",
        "ChargeRecovered",
        "RestoreDetected",
        "ends after a restart",
        "ChargeCanceled: expired",
        "RefundedTotalImported",
        "DisputeRecorded",
        "RefundFound",
        "ProviderKeyRenewed: confirm",
        "ReviewOpened: refund_untraced",
        "ReviewOpened: refund_approval",
        "RefundsCounted",
        "ReviewResolved: mark_failed",
        "expire hold",
        "fail refund",
        "browser confirms a declined payment",
        "several workers on one subject",
        "key used again after the provider forgot it",
        "request takes effect over a day after it was sent",
        "work row changed under its worker",
        "hangs up",
        "never comes back",
        "repeats under a new key",
        "a browser tries to pay a replaced payment_intent",
        "a browser tries to pay a replaced checkout.session",
        "create: repeat",
        "create: reference_in_use",
        "refund: refund_repeated",
        "CallForwarded: capture",
        "ChargeCanceled: abandoned",
    }
    assert expected - {path for _, path in tally.reached} == set()


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(5041229, id="a page's payment is imported and refunded before the page is read"),
        pytest.param(5041613, id="an intent that nobody pays is reconciled"),
        pytest.param(5108082, id="a forgotten hold is imported under each of its two ids"),
        pytest.param(5123845, id="a call pays, and then stalls for over a day"),
        pytest.param(5130624, id="a forgotten page's failed debit is found before the page"),
        pytest.param(6001197, id="a create replays a forgotten intent that was changed and cancelled"),
        pytest.param(7036764, id="an update wipes the card from a browser's decline"),
        pytest.param(7079586, id="a person gives a refund up while its caller still waits for the answer"),
        pytest.param(7120369, id="an order's earlier payment was charged back, and shows an unknown status"),
        pytest.param(7150217, id="a forgotten pending refund has the id of a smaller one"),
        pytest.param(7166045, id="a call's unanswered payment is imported as other code's"),
        pytest.param(7290083, id="an intent is updated while the call that paid it waits for its answer"),
        pytest.param(7303299, id="a key whose first refund was refused comes back after the bank failed its second"),
        pytest.param(7390429, id="a cancel is asked of a complete page's payment, which nobody can cancel"),
        pytest.param(8007682, id="a forgotten refund is cancelled before catching up finds it, and asked for again"),
        pytest.param(8050305, id="a key's refund is given up, made again under its name, and then lands"),
    ],
)
def test_a_history_that_once_broke_a_rule_holds(seed):
    assert not play_all([seed]).failures, replay(seed)


def test_the_command_replays_a_seed_exactly_in_another_process():
    seed = max(range(20), key=lambda seed: len(replay(seed)))

    run = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--seed", str(seed), "--count", "1"],
        cwd=ROOT,
        env=os.environ | {"PYTHONHASHSEED": "random"},
        capture_output=True,
        text=True,
        check=True,
    )

    assert run.stdout.startswith(replay(seed))
    assert "ChargeRequested" in run.stdout
    assert f"1 histories (seeds {seed} to {seed}), 0 failed" in run.stdout
