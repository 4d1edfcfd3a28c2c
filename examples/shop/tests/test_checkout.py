from concurrent.futures import ThreadPoolExecutor

from fastapi.testclient import TestClient

THANKS = {"say": "Thank you for your order."}


def test_two_presses_at_once_pay_and_ship_once(browser, sandbox_ledger, hear, standing):
    order = browser.order("beans")

    with ThreadPoolExecutor() as presses:
        answers = list(presses.map(browser.pay, [order, order], ["ctoken_visa_1", "ctoken_visa_2"]))
    hear(order)

    assert answers == [THANKS, THANKS]
    assert standing(order) == ("paid", 1)
    assert [charge.amount_captured for charge in sandbox_ledger.order(order).attempts] == [4999]


def test_a_late_failure_of_the_first_card_leaves_the_order_paid(browser, hear, standing):
    order = browser.order("beans")

    assert "declined" in browser.pay(order, "ctoken_chargeDeclined")["say"]
    assert browser.pay(order) == THANKS
    hear(order)

    assert standing(order) == ("paid", 1)


def test_a_basket_that_grew_after_it_was_paid_does_not_ship(browser, sandbox_ledger, store, hear, standing):
    order = browser.order("beans")
    sandbox_ledger.pay(**store.find(order).terms, payment_method="ctoken_visa_1")  # and the shop never hears
    assert browser.put(f"/orders/{order}", json={"basket": ["beans", "grinder"]}).json()["amount"] == 99900

    assert "contact us" in browser.pay(order, "ctoken_visa_2")["say"]
    hear(order)

    assert standing(order) == ("mismatch", 0)


def test_a_basket_cannot_change_once_it_has_shipped(browser):
    browser.pay(order := browser.order("beans"))

    assert browser.put(f"/orders/{order}", json={"basket": ["beans"]}).status_code == 200
    assert browser.put(f"/orders/{order}", json={"basket": ["grinder"]}).status_code == 409


def test_an_order_ships_when_the_browser_is_back_from_3d_secure(browser, sandbox_ledger, standing):
    order = browser.order("beans")
    assert browser.pay(order, "ctoken_authenticationRequired")["client_secret"]
    assert browser.post(f"/orders/{order}/back").json()["client_secret"]
    assert standing(order) == ("requires_action", 0)

    sandbox_ledger.play(sandbox_ledger.order(order).charge, "pass_challenge")

    assert browser.post(f"/orders/{order}/back").json() == THANKS
    assert standing(order) == ("paid", 1)


def test_a_hold_made_after_3d_secure_is_heard_of_and_ships_once_in_stock(
    browser, staff, sandbox_ledger, hear, standing
):
    browser.pay(order := browser.order("mug"), "ctoken_authenticationRequired")
    sandbox_ledger.play(sandbox_ledger.order(order).charge, "pass_challenge")

    hear(order)
    assert standing(order) == ("authorized", 0)

    for _ in range(2):
        staff.post(f"/staff/orders/{order}/in-stock").raise_for_status()
    assert standing(order) == ("paid", 1)


def test_a_return_that_is_entered_twice_is_refunded_once(browser, staff, sandbox_ledger):
    browser.pay(order := browser.order("beans", "beans"))

    for _ in range(2):
        refund = staff.post(f"/staff/orders/{order}/returns", json={"number": "return-1", "amount": 4999}).json()

    assert refund["status"] == "succeeded"
    assert sandbox_ledger.order(order).attempts[0].amount_refunded == 4999


def test_a_stranger_can_neither_pay_an_order_nor_act_as_staff_or_as_the_ledger(app, browser, sandbox_ledger):
    order, stranger = browser.order("beans"), TestClient(app)

    assert stranger.post(f"/orders/{order}/pay", json={"token": "ctoken_visa"}).status_code == 404
    assert stranger.get(f"/staff/orders/{order}", headers={"Authorization": "Bearer guess"}).status_code == 401
    assert stranger.post("/hooks", json={"stream": f"payment:{order}"}).status_code == 400
    assert browser.post(f"/orders/{order}/pay", json={"token": "pm_card_visa"}).status_code == 422
    assert sandbox_ledger.order(order).attempts == []


def test_a_webhook_about_an_order_that_is_not_the_shops_is_taken_and_ignored(sandbox_ledger, store, hear):
    sandbox_ledger.pay("another-shops", 4999, "ZAR", customer="c-42", payment_method="pm_card_visa")

    hear("another-shops")

    assert store.find("another-shops") is None
