"""Where each of Stripe's balance transactions belongs in the books."""

from ledger.domain.events.books import EntryKind
from ledger.providers.stripe.transport import Json

_TYPES: dict[EntryKind | None, str] = {
    # These say too little: the reporting category decides.
    None: "adjustment",
    "charge": "charge payment payment_failure_refund payment_reversal",
    "refund": "refund payment_refund refund_failure",
    "fee": "stripe_fee stripe_fx_fee tax_fee",
    "payout": "payout payout_cancel payout_failure",
    "other": """
        advance advance_funding anticipation_repayment application_fee application_fee_refund climate_order_purchase
        climate_order_refund connect_collection_transfer contribution fee_credit_funding inbound_transfer
        inbound_transfer_reversal issuing_authorization_hold issuing_authorization_release issuing_dispute
        issuing_dispute_provisional_credit issuing_dispute_provisional_credit_reversal issuing_transaction
        obligation_outbound obligation_reversal_inbound payment_network_reserve_hold payment_network_reserve_release
        payment_unreconciled payout_minimum_balance_hold payout_minimum_balance_release reserve_hold reserve_release
        reserve_transaction reserved_funds stripe_balance_payment_debit stripe_balance_payment_debit_reversal tax_fund
        topup topup_reversal transfer transfer_cancel transfer_failure transfer_refund""",
}
_CATEGORIES: dict[EntryKind, str] = {
    "charge": "charge charge_failure partial_capture_reversal",
    "refund": "refund refund_failure",
    "dispute": "dispute dispute_reversal",
    "fee": "fee network_cost",
    "payout": "payout payout_reversal",
    "other": """
        advance advance_funding anticipation_repayment climate_order_purchase climate_order_refund
        connect_collection_transfer connect_reserved_funds contribution financing_paydown financing_paydown_reversal
        financing_payout financing_payout_reversal issuing_authorization_hold issuing_authorization_release
        issuing_dispute issuing_transaction other_adjustment platform_earning platform_earning_refund
        risk_reserved_funds tax topup topup_reversal transfer transfer_reversal unreconciled_customer_funds""",
}
KIND_OF_TYPE = {name: kind for kind, names in _TYPES.items() for name in names.split()}
KIND_OF_CATEGORY = {name: kind for kind, names in _CATEGORIES.items() for name in names.split()}

_ADJUSTED: dict[str | None, EntryKind] = {"refund": "refund", "dispute": "dispute"}


def kind_of(entry: Json, source_object: str | None) -> EntryKind:
    """The category is the finer of the two, but its catch-alls must not overrule a type or a source that says more."""
    provider_type = str(entry.get("type"))
    by_category = KIND_OF_CATEGORY.get(str(entry.get("reporting_category")), "other")
    if by_category != "other":
        return by_category
    by_source = _ADJUSTED.get(source_object) if provider_type == "adjustment" else None
    return KIND_OF_TYPE.get(provider_type) or by_source or "other"
