"""A wrong unit charges a hundred times too much or too little."""

import pytest

from ledger.providers.stripe import params
from ledger.providers.stripe.reading import read_intent
from ledger.providers.stripe.units import why_inexpressible
from tests.ledger.domain.given import CHARGE, LEDGER, given, requested


@pytest.mark.parametrize(
    ("currency", "ours", "stripes"),
    [
        ("USD", 1999, 1999),
        ("HUF", 17_550, 17_550),
        ("JPY", 500, 500),
        ("KWD", 5120, 5120),
        ("ISK", 500, 50_000),
        ("MGA", 50_000, 500),
    ],
)
def test_an_amount_goes_to_stripe_and_comes_back_in_each_sides_unit(currency, ours, stripes):
    sent = params.create(given(requested(amount=ours, currency=currency)).charge(CHARGE), LEDGER).params
    report = read_intent(sent | {"id": "pi_1", "status": "succeeded", "amount_received": stripes})

    assert why_inexpressible(ours, currency) is None
    assert (sent["amount"], sent["currency"]) == (stripes, currency.lower())
    assert (report.amount, report.amount_captured, report.currency) == (ours, ours, currency)


@pytest.mark.parametrize(
    ("currency", "amount", "why"),
    [
        ("KWD", 5124, "multiples of 0.010 KWD"),
        ("MGA", 50_050, "multiples of 1.00 MGA"),
        ("ISK", 10**10, "at most 9,999,999,999 ISK"),
        ("UGX", 5000, "two different units"),
        ("CLF", 10_000, "does not charge in CLF"),
    ],
)
def test_an_amount_that_stripe_cannot_express_is_refused_and_never_rounded(currency, amount, why):
    assert why in why_inexpressible(amount, currency)
