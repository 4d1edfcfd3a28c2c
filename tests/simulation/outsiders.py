"""What customers, banks, the dashboard and other code do at the provider, without asking the ledger."""

from ledger.providers.stripe.sandbox import intents, sessions
from tests.simulation.rules import OTHER_SHOPS_CUSTOMER, at_stripe
from tests.simulation.shop import AMOUNT
from tests.simulation.world import DAY, HOUR

_SLOW = ("pm_card_processing", "pm_card_processingDeclined", "pm_card_voucher")


def choices(world, books):
    """Each thing that could be done now, as (weight, action, arguments)."""
    for intent in books.all("payment_intent"):
        intent_id, status = intent["id"], intent["status"]
        quarter = at_stripe(AMOUNT // 4, intent["currency"])
        is_of_page = sessions.of_intent(books, intent_id)  # only its page can confirm or end it
        if status == "requires_action":
            yield 4, books.play, ("pass_challenge", intent_id)
            yield 1.5, books.play, ("fail_challenge", intent_id)
            yield 3, world.after, (world.some_seconds(HOUR, 3 * DAY), books.play, "pass_challenge", intent_id)
        if status == "requires_capture":
            yield 1, books.play, ("expire_hold", intent_id)
            part = world.rng.choice(({}, {"amount_to_capture": quarter}))
            yield 1, books.act, ("capture in dashboard", intent_id, intents.capture, intent, part)
        if status == "requires_payment_method" and intent["latest_charge"] and not is_of_page:
            # The browser holds the intent's secret, so it can try another card until the intent is cancelled.
            card = {
                "payment_method": world.rng.choice(
                    ("pm_card_visa", "pm_card_processing", "pm_card_authenticationRequired", "pm_card_voucher")
                )
            }
            yield 6, books.act, ("browser confirms a declined payment", intent_id, intents.confirm, intent, card)
        if status == "requires_capture" or (status.startswith("requires_") and not is_of_page):
            yield 0.5, books.act, ("cancel in dashboard", intent_id, intents.cancel, intent, {})
        if status == "succeeded":
            yield 1.5, books.play, ("refund_in_dashboard", intent_id, world.rng.choice((None, quarter, quarter)))
            yield 0.7, books.play, ("open_chargeback", intent_id)
            yield 0.4, books.play, ("open_inquiry", intent_id)
    for refund in books.all("refund"):
        if refund["status"] != "failed":
            yield 0.8, books.play, ("fail_refund", refund["id"])
    for dispute in books.all("dispute"):
        if dispute["status"].endswith("needs_response"):
            yield 3, books.play, ("win_dispute", dispute["id"])
            yield 1, books.play, ("lose_dispute", dispute["id"])
        if dispute["status"] == "needs_response":
            yield 1, books.play, ("win_part_of_dispute", dispute["id"], dispute["amount"] // 2)


def other_code_charges(world, books, reference, currency):
    """The job that the ledger replaces, or another shop that has the same account and order numbers."""
    is_another_shop = world.chance(0.15)
    email = "stranger@example.com" if is_another_shop else "payer@example.com"
    params = {
        "amount": at_stripe(AMOUNT, currency),
        "currency": currency,
        "customer": OTHER_SHOPS_CUSTOMER if is_another_shop else "cus_1",
        "payment_method": "pm_card_mastercard" if is_another_shop else "pm_card_visa",
        "receipt_email": email,
        "description": f"For {email}",
        "metadata": {"order_id": reference} if reference else {},
        "confirm": True,
    }
    if world.chance(0.3):
        params |= world.rng.choice(({"capture_method": "manual"}, *({"payment_method": name} for name in _SLOW)))
    books.act("other code charges", reference, intents.create, params)
    if world.chance(0.2):
        books.play("refund_in_dashboard", books.all("payment_intent")[0]["id"])
