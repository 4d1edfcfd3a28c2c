"""Naming a file that is not Stripe's export of payments, and saying what to take instead."""

from collections.abc import Set

_INSTEAD = "In Stripe's dashboard, open Transactions, then Payments, and choose Export"

# Names that stand together in no export of payments, in lower case and without their punctuation.
_STRIPE_HEADERS = (
    ("payout report", {"automaticpayoutid"}),
    ("balance report", {"reportingcategory"}),
    ("balance history", {"type", "source", "net"}),
    ("export of payouts", {"arrivaldateutc"}),
    ("export of payouts", {"arrivaldate"}),
    ("export of invoices", {"amountdue"}),
    ("export of subscriptions", {"currentperiodendutc"}),
    ("export of customers", {"totalspend"}),
    ("export of customers", {"id", "delinquent"}),
    ("export of disputes", {"disputecreatedutc"}),
)
_STRIPE_IDS = {
    "txn": "balance history",
    "po": "export of payouts",
    "tr": "export of transfers",
    "in": "export of invoices",
    "sub": "export of subscriptions",
    "cus": "export of customers",
    **dict.fromkeys(("re", "pyr"), "export of refunds"),
    **dict.fromkeys(("dp", "du"), "export of disputes"),
}
_OTHER_HEADERS = (
    ("PayPal", {"transactionid", "fromemailaddress"}),
    ("PayPal", {"transactionid", "gross", "timezone"}),
    ("Adyen", {"pspreference"}),
    ("Square", {"grosssales", "transactionid"}),
    ("Shopify", {"financialstatus"}),
    ("Shopify", {"payoutstatus", "payoutdate"}),
    ("Braintree", {"transactionstatus", "amountauthorized"}),
    ("Paystack", {"gatewayresponse", "reference"}),
    ("Mollie", {"consumername", "settlementamount"}),
)
_ARCHIVES = {
    b"PK\x03\x04": "a zip archive",
    b"\x1f\x8b": "a gzip archive",
    b"BZh91AY": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
}
_TAR_MARK_AT = 257


def by_header(plain_names: Set[str]) -> str | None:
    for kind, names in _STRIPE_HEADERS:
        if names <= plain_names:
            return _of_stripe(kind)
    for provider, names in _OTHER_HEADERS:
        if names <= plain_names:
            return f"looks like an export from {provider}, and only Stripe's payments can be read. {_INSTEAD}"
    return None


def by_id(some_id: str) -> str | None:
    prefix, mark, _ = some_id.strip().partition("_")
    return _of_stripe(_STRIPE_IDS[prefix]) if mark and prefix in _STRIPE_IDS else None


def by_first_bytes(start: bytes) -> str | None:
    archive = next((name for mark, name in _ARCHIVES.items() if start.startswith(mark)), None)
    if archive or start.startswith(b"ustar", _TAR_MARK_AT):
        return f"is {archive or 'a tar archive'}. Unpack it, and give the CSV file inside"
    return f"is a PDF. {_INSTEAD}" if start.startswith(b"%PDF-") else None


def _of_stripe(kind: str) -> str:
    return f"is Stripe's {kind}, not its export of payments. {_INSTEAD}"
