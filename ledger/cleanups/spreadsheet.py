"""A cleanup's items as the rows of a CSV file."""

from collections.abc import Iterator, Sequence

from ledger.cleanups.views import CleanupView
from ledger.domain.money import major_units


def item_rows(view: CleanupView) -> Iterator[Sequence[object]]:
    """Each refunded id beside its kept id, for mending the shop's own records."""
    names = ("id", "reference", "provider_payment_id", "provider_charge_id")
    facts = ("currency", "confidence", "customer", "email", "outcome", "refund", "apology")
    later = ("duplicate_created_at", "kept_created_at", "gap_seconds", "kept_customer", "kept_email", "against")
    yield (
        *(f"{side}_{name}" for side in ("duplicate", "kept") for name in names),
        "amount",
        *facts,
        "reason",
        *later,
        "owed",
    )
    for item in view.items:
        yield (
            *(getattr(side, name) for side in (item.duplicate, item.kept) for name in names),
            major_units(item.amount, item.currency),
            *(getattr(item, fact) for fact in facts),
            item.reason and item.reason.code,
            *(side.created_at and f"{side.created_at:%Y-%m-%dT%H:%M:%SZ}" for side in (item.duplicate, item.kept)),
            *(item.gap_seconds, item.kept.customer, item.kept.email, "; ".join(item.against)),
            None if item.owed is None else major_units(item.owed, item.currency),
        )
