"""The search can fail: each of these mistakes, patched into the product from outside, is found with one fault."""

import pytest

from ledger.domain import sending, steps
from ledger.domain.payment import Refunds
from ledger.processor.run import PaymentRun
from ledger.providers.stripe import params
from tests.exhaustive.model import Model
from tests.exhaustive.scenes import refund_requested
from tests.exhaustive.search import search
from tests.simulation.planted import a_refund_repeated_without_reading
from tests.simulation.world import Violation

_TWICE = r"rule 5: the order was refunded \[3000, 3000\]"


def _resent_means(patch, resent):
    refused = sending.refund_rejected

    def misjudged(charge, refund_id, failure):
        refunds = tuple(refund._replace(resent=resent(refund)) for refund in charge.refunds)
        return refused(charge._replace(refunds=Refunds(refunds)), refund_id, failure)

    patch.setattr(sending, "refund_rejected", misjudged)


def a_refused_retry_taken_as_a_failed_refund(patch):
    _resent_means(patch, lambda refund: False)


def only_a_recorded_timeout_taken_as_an_earlier_try(patch):
    _resent_means(patch, lambda refund: refund.unanswered_calls > 0)


def a_read_trusted_for_ever(patch):
    permit = PaymentRun.permit
    patch.setattr(PaymentRun, "permit", lambda run, scope, until, **more: permit(run, scope, None, **more))


def a_key_sent_that_was_not_stored(patch):
    refund = params.refund
    patch.setattr(params, "refund", lambda *arguments: refund(*arguments)._replace(key="another"))


def work_dropped_after_an_unanswered_call(patch):
    lane = steps.lane

    def unless_unanswered(payment):
        return None if any(r.unanswered_calls for c in payment.charges for r in c.refunds) else lane(payment)

    patch.setattr(steps, "lane", unless_unanswered)


def no_more_reads_once_a_person_is_asked(patch):
    read = PaymentRun.read_refunds

    async def unless_in_review(run, charge_id):
        return None if run.charge(charge_id).reviews else await read(run, charge_id)

    patch.setattr(PaymentRun, "read_refunds", unless_in_review)


def failure(**options):
    model = Model(**options)
    with pytest.raises(Violation) as caught:
        search(model, 1, refund_requested(model))
    return caught


@pytest.mark.parametrize(
    ("plant", "broken", "fault"),
    [
        (a_refused_retry_taken_as_a_failed_refund, _TWICE, "a 400 that the key does not store"),
        (only_a_recorded_timeout_taken_as_an_earlier_try, _TWICE, "a 400 that the key does not store"),
        (a_refund_repeated_without_reading, _TWICE, "a day passes"),
        (a_read_trusted_for_ever, _TWICE, "a day passes"),
        (a_key_sent_that_was_not_stored, "rule 3", None),
        (work_dropped_after_an_unanswered_call, "progress", ""),
        (no_more_reads_once_a_person_is_asked, "rule 9", "a stored 500"),
    ],
)
def test_a_planted_fault_is_found_and_its_steps_are_told(monkeypatch, plant, broken, fault):
    plant(monkeypatch)

    caught = failure()

    caught.match(broken)
    assert "worker 1  GET /v1/refunds" in str(caught.value)
    assert "FAULT" not in str(caught.value) if fault is None else f"FAULT: {fault}" in str(caught.value)


def test_the_first_gap_of_rule_5_is_real():
    failure(gap=True).match(f"(?s){_TWICE}.*FAULT: a day passes")
