"""What customers, banks, the dashboard and other code do at the provider, without asking the ledger."""

from ledger.providers.sandbox import intents
from tests.simulation.rules import at_stripe
from tests.simulation.shop import AMOUNT


def choices(world, books):
    """Each thing that could be done now, as (weight, action, arguments)."""
    for intent in books.all("payment_intent"):
        intent_id, status = intent["id"], intent["status"]
        quarter = at_stripe(AMOUNT // 4, intent["currency"])
        if status == "requires_action":
            yield 6, books.play, ("pass_challenge", intent_id)
            yield 2, books.play, ("fail_challenge", intent_id)
        if status == "requires_capture":
            yield 1, books.play, ("expire_hold", intent_id)
            part = world.dice.choice(({}, {"amount_to_capture": quarter}))
            yield 1, books.act, ("capture in dashboard", intent_id, intents.capture, intent, part)
        if status == "requires_payment_method" and intent["latest_charge"]:
            # The browser holds the intent's secret, so it can try another card until the intent is cancelled.
            card = {
                "payment_method": world.dice.choice(
                    ("pm_card_visa", "pm_card_processing", "pm_card_authenticationRequired")
                )
            }
            yield 6, books.act, ("browser confirms a declined payment", intent_id, intents.confirm, intent, card)
        if status.startswith("requires_"):
            yield 0.5, books.act, ("cancel in dashboard", intent_id, intents.cancel, intent, {})
        if status == "succeeded":
            yield 1.5, books.play, ("refund_in_dashboard", intent_id, world.dice.choice((None, quarter, quarter)))
            yield 0.7, books.play, ("open_chargeback", intent_id)
            yield 0.4, books.play, ("open_inquiry", intent_id)
    for refund in books.all("refund"):
        if refund["status"] != "failed":
            yield 0.8, books.play, ("fail_refund", refund["id"])
    for dispute in books.all("dispute"):
        if dispute["status"].endswith("needs_response"):
            yield 3, books.play, ("win_dispute", dispute["id"])
            yield 1, books.play, ("lose_dispute", dispute["id"])


def other_code_charges(books, reference, currency):
    """The job that the ledger replaces, which may charge an order that the ledger has charged too."""
    params = {
        "amount": at_stripe(AMOUNT, currency),
        "currency": currency,
        "customer": "cus_1",
        "payment_method": "pm_card_visa",
        "receipt_email": "payer@example.com",
        "description": "For payer@example.com",
        "metadata": {"order_id": reference} if reference else {},
        "confirm": True,
    }
    books.act("other code charges", reference, intents.create, params)
