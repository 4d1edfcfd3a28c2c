"""A long payment is indexed. It must answer as a scan would, for no more work an event than a short one."""

import sys
from random import Random

import pytest

from ledger.domain import steps
from ledger.domain.events import charges, refunds
from ledger.domain.observe.refunds import observe_refunds
from ledger.payments.repository import payment_write
from tests.ledger.domain.given import CHARGE, DECLINE, LEDGER, NOW, given, imported, paid, refund_report, then


def duplicate(number):
    return imported(f"ch_{number}").model_copy(update={"charge_id": f"chg_{number}"})


def refunded(charge_id, number):
    named = {"charge_id": charge_id, "refund_id": f"rfd_{number}", "amount": 1 + number % 7, "currency": "USD"}
    return [refunds.RefundRequested(**named), refunds.ChargeRefunded(**named, provider_refund_id=f"re_{number}")]


def any_event(rng, payment, number):
    charge = rng.choice([payment.charges[0], rng.choice(payment.charges)])
    refund, drawn = charge.refunds and rng.choice(charge.refunds), rng.random()
    if drawn < 0.2:
        # Some share the provider's id, as two records of one payment do until they are merged.
        return duplicate(number).model_copy(update={"provider_charge_id": f"ch_{rng.randrange(30)}"})
    if drawn < 0.25 and charge.id != CHARGE:
        return charges.ChargeMerged(charge_id=charge.id, into_charge_id=CHARGE)
    if drawn < 0.6 or not refund:
        return refunded(charge.id, number)[0]
    if drawn < 0.75:
        return refunds.RefundFailed(charge_id=charge.id, refund_id=refund.id, failure=DECLINE)
    return refunded(charge.id, number)[1].model_copy(update={"refund_id": refund.id})


@pytest.mark.parametrize("seed", range(3))
def test_the_indexes_answer_as_a_scan_would(seed):
    rng, payment, ever = Random(seed), given(*paid()), {"unknown"}
    for number in range(150):
        before = {name for charge in payment.charges for name in charge.known_ids()}
        payment, write = payment_write(payment, [any_event(rng, payment, number)], NOW)
        first = {name: charge for charge in reversed(payment.charges) for name in charge.known_ids()}
        ever |= first.keys()

        assert set(write.ids) == first.keys() - before
        assert all(payment.find(name) is first.get(name) for name in ever)
        for charge in payment.charges:
            assert charge.amount_refunded == sum(r.amount for r in charge.refunds if r.phase == "succeeded")
            assert charge.refunds.promised == sum(r.amount for r in charge.refunds if r.is_open)
        with_work = [charge.id for charge in payment.charges if any(r.is_open for r in charge.refunds)]
        assert [step.charge_id for step in steps.next_steps(payment)] == with_work
    assert min(len(payment.charges), len(payment.charges[0].refunds)) > 15


def calls_in(work, size):
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        work(size)
    finally:
        sys.setprofile(None)
    return len(calls)


def refund_each_duplicate(size):
    payment = then(given(), map(duplicate, range(size)))
    for number in range(size):
        for event in refunded(payment.find(f"ch_{number}").id, number):
            payment, _ = payment_write(payment, [event], NOW)


def learn_of_refunds(size):
    payment, reports = given(*paid()), [refund_report("succeeded", 1, f"re_{number}") for number in range(size)]
    payment, _ = payment_write(payment, observe_refunds(payment, CHARGE, reports, LEDGER, NOW), NOW)
    assert payment.charge(CHARGE).amount_refunded == size
    assert not observe_refunds(payment, CHARGE, reports, LEDGER, NOW)


@pytest.mark.parametrize("work", [refund_each_duplicate, learn_of_refunds])
def test_four_times_the_events_take_four_times_the_calls(work):
    assert calls_in(work, 200) < 4.5 * calls_in(work, 50)
