from datetime import timedelta

import pytest

from shop import payments


@pytest.fixture
def enrol(staff):
    def put(customer, card):
        saved = {"provider_customer": f"cus_{customer}".replace("-", ""), "payment_method": f"pm_card_{card}"}
        staff.put(f"/staff/members/{customer}", json=saved).raise_for_status()

    return put


def attempts(ledger, month):
    return {order.customer: [each.status for each in order.attempts] for order in ledger.orders(prefix=f"club-{month}")}


def test_a_billing_run_that_runs_twice_tries_each_card_once(enrol, staff, sandbox_ledger):
    enrol("good", "visa")
    enrol("broke", "chargeDeclinedInsufficientFunds")

    for _ in range(2):
        unpaid = staff.post("/staff/billing/2027-01").json()

    assert [order["customer"] for order in unpaid] == ["broke"]
    assert attempts(sandbox_ledger, "2027-01") == {"good": ["succeeded"], "broke": ["failed"]}


def test_a_later_run_retries_only_the_declines_that_may_be_retried(enrol, sandbox_ledger, store, standing):
    enrol("good", "visa")
    enrol("broke", "chargeDeclinedInsufficientFunds")
    enrol("robbed", "chargeDeclinedStolenCard")
    enrol("renewed", "chargeDeclinedExpiredCard")
    payments.bill(sandbox_ledger, store, "2027-02")
    enrol("renewed", "visa")

    payments.bill(sandbox_ledger, store, "2027-02", retry_after=timedelta(0))

    assert attempts(sandbox_ledger, "2027-02") == {
        "good": ["succeeded"],
        "broke": ["failed", "failed"],
        "robbed": ["failed"],
        "renewed": ["failed", "succeeded"],
    }
    assert standing("club-2027-02-renewed") == ("paid", 1)


def test_a_member_cannot_change_the_price_of_their_dues(enrol, browser, store):
    enrol(store.find(browser.order("beans")).customer, "visa")
    ((dues, _),) = store.dues("2027-03")

    assert browser.put(f"/orders/{dues.reference}", json={"basket": ["beans"]}).status_code == 404
