import pytest

from ledger.cleanups.rules import item_for, reserve
from ledger.domain.events import refunds as refund_events
from ledger.domain.observe.refunds import observe_refunds
from tests.ledger.domain.given import CHARGE, DECLINE, LEDGER, NOW, given, imported, names, paid, refund_report, then


@pytest.mark.parametrize("refunded_elsewhere", [0, 3000])
def test_an_item_reserved_again_after_its_refund_failed_names_that_refund_and_asks_for_no_other(refunded_elsewhere):
    payment = given(*paid(), imported())
    item, kept = item_for(payment, CHARGE, payment, "chg_imported"), payment.charge("chg_imported")
    first, events = reserve("cln_1", item, payment, kept)
    failed = refund_events.RefundFailed(charge_id=CHARGE, refund_id=first.refund_id, failure=DECLINE)
    payment = then(payment, [*events, failed])
    reports = [refund_report("succeeded", refunded_elsewhere)] if refunded_elsewhere else []
    payment = then(payment, observe_refunds(payment, CHARGE, reports, LEDGER, NOW))

    again, events = reserve("cln_1", item, payment, kept)

    assert again == first
    assert names(events) == ["ChargeKept"]
