"""Where each of Stripe's balance transactions belongs in the books."""

from ledger.domain.events.books import EntryKind
from ledger.providers.stripe.transport import Json

# Whatever is not listed is `other`.
_TYPES: dict[EntryKind, str] = {
    "charge": "charge payment payment_failure_refund payment_reversal",
    "refund": "refund payment_refund refund_failure",
    "fee": "stripe_fee stripe_fx_fee tax_fee",
    "payout": "payout payout_cancel payout_failure",
}
_CATEGORIES: dict[EntryKind, str] = {
    "charge": "charge charge_failure partial_capture_reversal",
    "refund": "refund refund_failure",
    "dispute": "dispute dispute_reversal",
    "fee": "fee network_cost",
    "payout": "payout payout_reversal",
}
KIND_OF_TYPE = {name: kind for kind, names in _TYPES.items() for name in names.split()}
KIND_OF_CATEGORY = {name: kind for kind, names in _CATEGORIES.items() for name in names.split()}

_ADJUSTED: dict[str | None, EntryKind] = {"refund": "refund", "dispute": "dispute"}


def kind_of(entry: Json, source_object: str | None) -> EntryKind:
    """The category is the finer of the two, but its catch-alls must not overrule a type or a source that says more."""
    by_source = _ADJUSTED.get(source_object) if entry.get("type") == "adjustment" else None
    by_type = KIND_OF_TYPE.get(str(entry.get("type")))
    return KIND_OF_CATEGORY.get(str(entry.get("reporting_category"))) or by_type or by_source or "other"
