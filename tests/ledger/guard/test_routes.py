import pytest

from ledger.guard.errors import GuardError
from ledger.guard.routes import route_of


@pytest.mark.parametrize(
    "path",
    [
        *("/v1/payment_intents/", "//v1/payment_intents", "/v1//payment_intents", "/v1/customers/../payouts"),
        *("/v1/payment_intents.json", "/v1/Payouts", "/v1/payment_intents/pi_1/%63onfirm", "/v1/refunds;a"),
        *("/v1/customers/a%2F..%2F..%2Fpayouts", "/v1/checkout/Sessions", "/v3/refunds", "http://stripe.example/v1/a"),
    ],
)
def test_a_path_that_stripe_might_read_as_another_is_refused(path):
    with pytest.raises(GuardError, match="url_invalid"):
        route_of("POST", path)


@pytest.mark.parametrize(
    ("call", "pattern", "moves", "area"),
    [
        ("GET /v1/coupons/summer", "/v1/coupons/{id}", None, None),
        ("GET /v1/coupons/SUMMER%20SALE", "/v1/coupons/{id}", None, None),
        ("GET /v1/charges/search", "/v1/charges/search", None, None),
        ("GET /v1/payouts", "/v1/payouts", None, None),
        ("POST /v1/checkout/sessions/cs_1/expire", "/v1/checkout/sessions/{id}/expire", None, None),
        ("POST /v1/invoices/in_1/pay", "/v1/invoices/{id}/pay", "charges", None),
        ("POST /v1/charges/ch_1/refund", "/v1/charges/{id}/refund", "refunds", None),
        ("POST /v1/customers/cus_1/subscriptions", "/v1/customers/{id}/subscriptions", "charges", None),
        (
            "POST /v1/treasury/financial_accounts/a/close",
            "/v1/treasury/financial_accounts/{id}/close",
            None,
            "accounts",
        ),
        ("DELETE /v1/accounts/acct_1", "/v1/accounts/{id}", None, "accounts"),
        ("POST /v2/core/event_destinations", "/v2/core/event_destinations", None, "event_destinations"),
    ],
)
def test_a_route_is_known_by_its_pattern_and_shows_no_id(call, pattern, moves, area):
    route = route_of(*call.split())

    assert (route.pattern.split()[1], route.moves, route.area) == (pattern, moves, area)
