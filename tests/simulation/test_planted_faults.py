"""The simulation has teeth: each of these mistakes, patched into the product from outside, is caught."""

import pytest

from ledger.domain import observe_charge, observe_returns
from ledger.domain.events import charges
from ledger.domain.evolve import evolve_all
from ledger.domain.payment import Charge
from ledger.domain.values import Failure
from ledger.processor import advance, charging, refunding
from ledger.processor.visit import Visit
from ledger.providers.interface import Created, Refused, Unknown
from ledger.providers.stripe import units
from ledger.providers.stripe.adapter import Stripe
from ledger.service.log import Log
from tests.simulation.provider import TIMEOUT_SECONDS, Network
from tests.simulation.runs import play, replay
from tests.simulation.world import Violation

_MOST_HISTORIES = 3000


def a_fresh_intent_on_each_retry(patch):
    no_verdict = charging._no_verdict

    async def start_again(visit, step, operation, key, unknown):
        def renewed(payment):
            charge = payment.charge(step.charge_id)
            return [
                e
                for name in ("create", "confirm")
                for e in observe_charge.renew_key(charge, name, charge.provider_key(name), visit.now())
            ]

        if operation == "confirm":
            await visit.record(renewed)
            charge = visit.charge(step.charge_id)
            if isinstance(created := await visit.provider.create(charge, TIMEOUT_SECONDS), Created):
                started = charges.ChargeStarted(
                    charge_id=charge.id,
                    provider_payment_id=created.report.payment_id,
                    provider_key=charge.provider_key("confirm"),
                )
                await visit.record(lambda payment: [started] if payment.charge(charge.id).phase == "started" else [])
        return await no_verdict(visit, step, operation, key, unknown)

    patch.setattr(charging, "_no_verdict", start_again)


def confirming_before_the_commit(patch):
    start = charging._start

    async def confirm_first(visit, charge_id, created):
        events = observe_charge.start(visit.charge(charge_id), created.report.payment_id)
        uncommitted = evolve_all(visit.payment, events, visit.now()).charge(charge_id)
        await visit.provider.confirm(uncommitted, TIMEOUT_SECONDS, None)
        await start(visit, charge_id, created)

    patch.setattr(charging, "_start", confirm_first)


def _timeouts_refuse(patch, call):
    real = getattr(Stripe, call)

    async def impatient(*arguments):
        outcome = await real(*arguments)
        timed_out = outcome == Unknown("timeout")
        return Refused(Failure(code="timeout", message="No answer.")) if timed_out else outcome

    patch.setattr(Stripe, call, impatient)


def a_timeout_taken_as_a_failed_charge(patch):
    _timeouts_refuse(patch, "confirm")


def a_timeout_taken_as_a_failed_refund(patch):
    _timeouts_refuse(patch, "refund")


def a_refund_repeated_without_looking(patch):
    async def sees_nothing(charge_id):
        return None

    async def refund(visit, step):
        if visit.charge(step.charge_id).refund(step.refund_id).phase == "started":
            visit.look_at_refunds = sees_nothing
        return await refunding.refund(visit, step)

    patch.setitem(advance._CARRY_OUT, "refund", refund)


def pending_refunds_not_reserved(patch):
    left = property(lambda charge: charge.amount_captured - charge.amount_refunded - charge.amount_disputed)
    patch.setattr(Charge, "amount_left", left)


def no_cancel_before_failure(patch):
    progress = observe_charge._progress

    def fail_at_once(charge, report):
        if report.state == "declined":
            return [charges.ChargeFailed(charge_id=charge.id, failure=report.failure)]
        return progress(charge, report)

    patch.setattr(observe_charge, "_progress", fail_at_once)


def refusing_before_looking_for_the_key(patch):
    command = Log.command

    async def plan_first(log, caller, plan):
        await plan()
        return await command(log, caller, plan)

    patch.setattr(Log, "command", plan_first)


def a_succeeded_refund_taken_as_final(patch):
    progress = observe_returns._progress

    def unless_succeeded(charge, refund, report):
        return [] if refund.phase == "succeeded" else progress(charge, refund, report)

    patch.setattr(observe_returns, "_progress", unless_succeeded)


def the_pause_ignored(patch):
    async def never(visit, scope):
        return False

    patch.setattr(Visit, "is_paused", never)


def one_table_of_units_for_every_provider(patch):
    patch.setattr(units, "_EXPONENTS", {})


def first_failure():
    for seed in range(_MOST_HISTORIES):
        if error := play(seed)[1]:
            return seed, error
    pytest.fail(f"nothing was caught in {_MOST_HISTORIES} histories")


@pytest.mark.parametrize(
    ("plant", "broken"),
    [
        (a_fresh_intent_on_each_retry, "rule [13]"),
        (confirming_before_the_commit, "rule 3"),
        (a_timeout_taken_as_a_failed_charge, "rule 4"),
        (a_timeout_taken_as_a_failed_refund, "rule 4"),
        (a_refund_repeated_without_looking, "rule [45]"),
        (pending_refunds_not_reserved, "rule 6"),
        (no_cancel_before_failure, "rule 1: chg_.* was freed"),
        (refusing_before_looking_for_the_key, "rule 2"),
        (a_succeeded_refund_taken_as_final, "rule 9"),
        (the_pause_ignored, "pause"),
        (one_table_of_units_for_every_provider, "rule 10"),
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
