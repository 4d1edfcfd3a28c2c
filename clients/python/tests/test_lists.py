from datetime import UTC, datetime, timedelta

import pytest

from onceledger import Refused


def test_a_list_is_read_to_its_end_under_its_filters(sandbox_ledger, through, reference):
    def a_page_for_each(request, send):
        request.url = request.url.copy_set_param("limit", 1)
        return send()

    for number, card in enumerate(["pm_card_chargeDeclined", "pm_card_visa", "pm_card_chargeDeclined"]):
        sandbox_ledger.pay(f"{reference}-{number}", 4999, "ZAR", customer="c-42", payment_method=card)
    ledger, tomorrow = through(a_page_for_each), datetime.now(UTC) + timedelta(days=1)

    unpaid = ledger.orders(state="unpaid", prefix=reference, to=tomorrow)

    assert [order.reference for order in unpaid] == [f"{reference}-0", f"{reference}-2"]
    assert list(ledger.orders(prefix=reference, from_=tomorrow)) == []


def test_refunds_and_disputes_are_listed_with_their_charge(pay, sandbox_ledger):
    charge = pay().charge
    sandbox_ledger.refund(charge.id, 1000, reference="return-1", on_behalf_of="agent-7")
    sandbox_ledger.play(charge.id, "open_chargeback")

    (refund,), (dispute,) = sandbox_ledger.refunds(charge=charge.id), sandbox_ledger.disputes(charge=charge.id)

    assert (refund.amount, refund.on_behalf_of) == (1000, "agent-7")
    assert (dispute.charge, dispute.currency, dispute.funds_withdrawn) == (charge.id, "ZAR", True)


def test_a_misspelt_filter_is_refused(sandbox_ledger):
    with pytest.raises(Refused, match="Did you mean `state`"):
        list(sandbox_ledger.orders(stat="unpaid"))
