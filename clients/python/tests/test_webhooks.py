import json
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook

from onceledger import InvalidWebhook, verify_webhook

SECRET = "whsec_c2hvcCdzIG93biBzZWNyZXQ="


def signed(stream, secret=SECRET, minutes_ago=0):
    body, at = json.dumps({"stream": stream}).encode(), datetime.now(UTC) - timedelta(minutes=minutes_ago)
    parts = {"Id": "1", "Timestamp": str(int(at.timestamp())), "Signature": Webhook(secret).sign("1", at, body)}
    return body, {f"Webhook-{name}": value for name, value in parts.items()}


@pytest.mark.parametrize(("stream", "named"), [("payment:a:b", "a:b"), ("unreferenced:pi_1", None), ("controls", None)])
def test_a_webhook_names_its_order_if_it_has_one(stream, named):
    assert verify_webhook(*signed(stream), SECRET) == named


def test_a_webhook_that_is_unsigned_changed_old_or_anothers_is_refused():
    body, headers = signed("payment:1")
    old, anothers = signed("payment:1", minutes_ago=6), signed("payment:1", "whsec_b3RoZXI=")

    for webhook in ((body, {}), (body + b" ", headers), old, anothers):
        with pytest.raises(InvalidWebhook):
            verify_webhook(*webhook, SECRET)


def test_every_webhook_of_an_order_gives_its_present_state(pay, sandbox_ledger, reference):
    pay("ctoken_chargeDeclined"), pay()

    webhooks = sandbox_ledger.webhooks(reference)
    orders = [sandbox_ledger.order_from_webhook(*each, sandbox_ledger.webhook_secret) for each in webhooks]

    assert "ChargeFailed" in [json.loads(body)["type"] for body, _ in webhooks]
    assert {(order.reference, order.state) for order in orders} == {(reference, "paid")}
    assert sandbox_ledger.order_from_webhook(*signed("controls"), SECRET) is None
