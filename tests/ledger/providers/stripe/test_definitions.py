"""What we send and what we can read, against the `stripe` package's definitions."""

import inspect
import re
from typing import get_args

import pytest
import stripe

from ledger.domain.observe.export_rows import DISPUTE_STAGES
from ledger.domain.values import RefundReason
from ledger.providers.stripe import reading
from ledger.providers.stripe.transport import API_VERSION, Request
from tests.support.stripe_spec import NotInStripesSpec, check_request

INTENT = {"amount": 500, "currency": "usd"}


def statuses(resource):
    words, _ = get_args(resource.__annotations__["status"])
    assert get_args(words)
    return set(get_args(words))


def test_the_pinned_version_is_the_one_that_the_package_describes():
    assert stripe.api_version == API_VERSION


def test_every_status_that_stripe_defines_is_understood():
    def states(read, names):
        return {read(INTENT | {"id": "x_1", "amount_captured": 0, "status": name}).state for name in names}

    # The package types a refund's status as plain text, and lists the values in the words beneath it.
    (sentence,) = re.findall(
        r"Status of the refund\. This can be (.*?)\.", inspect.getsource(inspect.getmodule(stripe.Refund))
    )

    assert "unrecognised" not in states(reading.read_intent, statuses(stripe.PaymentIntent))
    assert "unrecognised" not in states(reading.read_charge, statuses(stripe.Charge))
    assert states(reading.read_refund, re.findall(r"`(\w+)`", sentence)) == {"pending", "succeeded", "failed"}
    assert statuses(stripe.Dispute) <= DISPUTE_STAGES.keys()


def test_every_reason_for_a_refund_is_one_that_stripe_takes():
    for reason in get_args(RefundReason):
        check_request(Request("POST", "/v1/refunds", {"charge": "ch_1", "reason": reason}))


@pytest.mark.parametrize(
    ("method", "path", "params", "problem"),
    [
        ("POST", "payment_intents", {"amount": 500}, "currency. is missing"),
        ("POST", "payment_intents", INTENT | {"amount": 4.99}, "not an integer"),
        ("POST", "payment_intents", INTENT | {"api_key": "k"}, "api_key. is unknown"),
        ("POST", "payment_intents", INTENT | {"capture_method": "later"}, "not one of"),
        ("POST", "payment_intents", INTENT | {"metadata": {"a": {"b": "c"}}}, "not a str"),
        ("POST", "payment_intents", INTENT | {"automatic_payment_methods": {"enabled": "yes"}}, "not a boolean"),
        ("POST", "payment_intents/pi_1/capture", {"amount": 5}, "amount. is unknown"),
        ("POST", "payment_intents/pi_1/void", {}, "Stripe has no"),
        ("GET", "payment_intents", {"status": "succeeded"}, "status. is unknown"),
        ("GET", "payment_intents", {"created": {"after": 5}}, "after. is unknown"),
        ("GET", "payment_intents", {"expand": ["latest_charge"]}, "cannot be expanded"),
        ("GET", "payment_intents/pi_1", {"expand": ["charges"]}, "cannot be expanded"),
    ],
)
def test_the_check_on_requests_can_fail(method, path, params, problem):
    with pytest.raises(NotInStripesSpec, match=problem):
        check_request(Request(method, f"/v1/{path}", params))
