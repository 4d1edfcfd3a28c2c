"""A kind of balance transaction that Stripe adds must be given a place, or be named here as none of ours."""

import re
from pathlib import Path

import pytest
import stripe

from ledger.providers.stripe.entry_kinds import KIND_OF_CATEGORY, KIND_OF_TYPE, kind_of

OTHER_TYPES = """
    advance advance_funding anticipation_repayment application_fee application_fee_refund climate_order_purchase
    climate_order_refund connect_collection_transfer contribution fee_credit_funding inbound_transfer
    inbound_transfer_reversal issuing_authorization_hold issuing_authorization_release issuing_dispute
    issuing_dispute_provisional_credit issuing_dispute_provisional_credit_reversal issuing_transaction
    obligation_outbound obligation_reversal_inbound payment_network_reserve_hold payment_network_reserve_release
    payment_unreconciled payout_minimum_balance_hold payout_minimum_balance_release reserve_hold reserve_release
    reserve_transaction reserved_funds stripe_balance_payment_debit stripe_balance_payment_debit_reversal tax_fund
    topup topup_reversal transfer transfer_cancel transfer_failure transfer_refund"""
OTHER_CATEGORIES = """
    advance advance_funding anticipation_repayment climate_order_purchase climate_order_refund
    connect_collection_transfer connect_reserved_funds contribution financing_paydown financing_paydown_reversal
    financing_payout financing_payout_reversal issuing_authorization_hold issuing_authorization_release
    issuing_dispute issuing_transaction other_adjustment platform_earning platform_earning_refund
    risk_reserved_funds tax topup topup_reversal transfer transfer_reversal unreconciled_customer_funds"""


def listed_by_stripe(file, field):
    text = Path(stripe.__file__).parent.joinpath(file).read_text()
    return set(re.findall(r"\w+", re.search(rf"\n +{field}: \w+\[\s*\"?Literal\[(.*?)\]", text, re.DOTALL)[1]))


def test_every_type_that_stripe_lists_has_a_place():
    types = listed_by_stripe("_balance_transaction.py", "type")

    assert types - {*KIND_OF_TYPE, *OTHER_TYPES.split()} == {"adjustment"}


def test_every_category_that_stripe_lists_has_a_place():
    categories = listed_by_stripe("params/reporting/_report_run_create_params.py", "reporting_category")

    assert "network_cost" in categories
    assert categories - {*KIND_OF_CATEGORY, *OTHER_CATEGORIES.split()} == set()


@pytest.mark.parametrize(
    ("provider_type", "category", "source", "kind"),
    [
        ("refund", "partial_capture_reversal", "refund", "charge"),
        ("tax_fee", "tax", None, "fee"),
        ("adjustment", "other_adjustment", "dispute", "dispute"),
        ("adjustment", "other_adjustment", "charge", "other"),
        ("reserve_hold", "risk_reserved_funds", "refund", "other"),
    ],
)
def test_the_category_decides_then_the_type_then_an_adjustments_source(provider_type, category, source, kind):
    assert kind_of({"type": provider_type, "reporting_category": category}, source) == kind
