"""What a page says after an action, or a refusal."""

from api.presenting.labels import plain
from ledger.domain.refusals import Code, Refusal

# The URL carries only the name, so that a link cannot put words on a page.
DONE = {
    "refund": "Refund requested.",
    "refund_waits": "Refund reserved. It is sent once an admin approves it.",
    "capture": "Capture requested.",
    "cancel": "Cancellation requested.",
    "refresh": "Asking the provider now.",
    "resolve": "Review resolved.",
    "dismiss": "Marked as not duplicates.",
    "undismiss": "The dismissal is undone.",
    "resume": "Resumed.",
    "flag": "Flag saved.",
}

# The API's advice for these speaks of keys, versions and minor units.
_ADVICE = {
    Code.CHARGE_CHANGED: "Nothing was refunded. A colleague may have just done it: go back and read the charge again.",
    Code.REFUND_EXCEEDS_CHARGE: "Nothing was refunded. Refunds that are still on their way count too.",
    Code.IDEMPOTENCY_KEY_REUSED: "This form was already sent with other values. Go back and see what it did.",
    Code.DATABASE_UNAVAILABLE: "Reload in a moment. If you were sending a form, it is safe to send it again.",
}


_LABELS = {"q": "Search", "press": "Form", "keep_ids": "Charges to keep", "exclude": "Charges to leave out"}


def label(field: str) -> str:
    """A part of a list, such as `exclude.3`, goes by the list's name."""
    name = field.partition(".")[0]
    return _LABELS.get(name, plain(name).capitalize())


def advice(refusal: Refusal) -> str:
    if isinstance(errors := refusal.members.get("errors"), list):
        return " ".join(dict.fromkeys(f"{label(error['field'])}: {error['message'].rstrip('.')}." for error in errors))
    return _ADVICE.get(refusal.code, refusal.detail)
