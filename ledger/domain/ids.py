"""Ids, stream names and provider keys, derived from what they name.

A database restored from a backup derives the same ones again, and so meets the same objects at the provider.
These derivations can therefore never change.
"""

from hashlib import sha256

_REFERENCED = "payment:"
_UNREFERENCED = "unreferenced:"
PAYMENT_STREAM_PREFIXES = (_REFERENCED, _UNREFERENCED)

_FOREIGN = "foreign"


def derive(prefix: str, *parts: str | int) -> str:
    """NUL separates the parts because no stored text can hold one."""
    digest = sha256("\0".join(map(str, (prefix, *parts))).encode())
    return f"{prefix}_{digest.hexdigest()[:24]}"


def foreign_customer(customer: str) -> str:
    """Another ledger's customer. Two shops may both have a `c-42`, so it is never stored as one of ours."""
    return derive(_FOREIGN, customer)


def is_own_customer(customer: str | None) -> bool:
    return customer is not None and not customer.startswith(f"{_FOREIGN}_")


def charge_id(ledger_id: str, reference: str, attempt: int) -> str:
    return derive("chg", ledger_id, reference, attempt)


def imported_charge_id(ledger_id: str, provider_id: str) -> str:
    return derive("chg", ledger_id, provider_id)


def recovered_charge_id(ledger_id: str, provider_payment_id: str) -> str:
    """For a forgotten payment whose own id another charge has taken since."""
    return derive("chg", ledger_id, "recovered", provider_payment_id)


def referenced_refund_id(charge: str, reference: str, attempt: int) -> str:
    return derive("rfd", charge, "reference", reference, attempt)


def keyed_refund_id(charge: str, idempotency_key: str) -> str:
    return derive("rfd", charge, "key", idempotency_key)


def outside_refund_id(provider_refund_id: str) -> str:
    return derive("rfd", provider_refund_id)


def review_id(subject_id: str, kind: str) -> str:
    return derive("rev", subject_id, kind)


def provider_key(subject_id: str, operation: str, renewals: int = 0) -> str:
    return f"{subject_id}:{operation}:{renewals + 1}"


def payment_stream(reference: str) -> str:
    return _REFERENCED + reference


def unreferenced_stream(provider_id: str) -> str:
    return _UNREFERENCED + provider_id


def is_payment_stream(stream: str) -> bool:
    return stream.startswith(PAYMENT_STREAM_PREFIXES)
