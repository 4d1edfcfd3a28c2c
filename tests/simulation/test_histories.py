import os
import subprocess
import sys

import pytest

from tests.simulation.runs import play_all, replay
from tests.simulation.world import FAULTS
from tests.support.repository import ROOT

_PART = 250


@pytest.mark.parametrize("first_seed", range(1000, 2000, _PART))
def test_no_history_breaks_a_rule(first_seed):
    failures = play_all(range(first_seed, first_seed + _PART)).failures

    assert not failures, replay(failures[0].seed)


def test_the_first_thousand_histories_hold_and_reach_every_fault_and_the_whole_lifecycle():
    tally = play_all(range(1000))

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
    }
    assert expected - {path for _, path in tally.reached} == set()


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
