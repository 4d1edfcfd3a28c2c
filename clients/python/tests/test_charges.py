import httpx
import pytest

from onceledger import Refused


def test_a_refund_that_is_asked_for_twice_is_made_once(pay, sandbox_ledger):
    charge = pay().charge

    first, again = (sandbox_ledger.refund(charge.id, 1000, reference="return-1") for _ in range(2))
    other = sandbox_ledger.refund(charge.id, 1000, reference="return-2")

    assert (first.status, again.id) == ("succeeded", first.id)
    assert [refund.id for refund in pay().charge.refunds] == [first.id, other.id]


def test_a_refund_needs_its_name_and_amount_and_cannot_change_them(pay, sandbox_ledger):
    charge = pay().charge
    sandbox_ledger.refund(charge.id, 1000, reference="return-1")

    with pytest.raises(Refused, match="refund_reference_in_use"):
        sandbox_ledger.refund(charge.id, 2000, reference="return-1")
    with pytest.raises(Refused, match="amount"):
        sandbox_ledger.refund(charge.id, None, reference="return-2")
    with pytest.raises(ValueError, match="must name the thing refunded"):
        sandbox_ledger.refund(charge.id, 1000, reference=None)
    assert pay().charge.amount_refunded == 1000


def test_a_refund_that_failed_is_tried_again_by_a_new_call_and_never_by_a_retry(pay, sandbox_ledger, through):
    charge, lost = pay("pm_card_refundFail").charge, []

    def lost_until_it_has_failed(request, send):
        response = send()
        if not lost:
            lost.append(sandbox_ledger.refresh(charge.id))
            raise httpx.ReadError("")
        return response

    first = through(lost_until_it_has_failed).refund(charge.id, 1000, reference="return-1")
    second = sandbox_ledger.refund(charge.id, 1000, reference="return-1")

    refunds = pay("pm_card_refundFail").charge.refunds
    assert [(refund.id, refund.status) for refund in refunds] == [(first.id, "failed"), (second.id, "failed")]
