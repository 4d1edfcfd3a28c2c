"""What people did. An event's kind says so, as its actor's name may also be the service's or a program's."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import BigInteger, Column, Numeric, Table
from sqlalchemy.dialects.postgresql import Insert

from ledger.controls.rules import RESTORED_FROM_BACKUP
from ledger.domain.events import books, charges, operations, reviews
from ledger.domain.events import refunds as refund_events
from ledger.domain.events.disputes import DisputeRecorded
from ledger.domain.events.operations import SERVICE_ACTOR
from ledger.domain.observe.disputes import exported_dispute_id
from ledger.store.tables import Moment, Name
from projections.engine.changes import Change
from projections.engine.definition import Lookup, Projection, Rows, metadata

# A shop's backend does these too, with its `app` or `guard` key.
ASKED_FOR = {
    *("ChargeRequested", "CaptureRequested", "RefundRequested"),
    *("CancelRequested", "ChargeCanceled", "RefreshRequested"),
}
ONLY_BY_PEOPLE = {
    *("ProcessingResumed", "CatchUpSkipped", "BacklogCanceled", "FlagSet", "ApiKeyRevoked", "PayersErased"),
    *("DuplicateDismissed", "DismissalUndone", "CleanupPlanned", "CleanupApplied", "CleanupCanceled"),
    *("OpeningBalanceSet", "BooksClosed", "BooksReopened", "AccountsNamed"),
    *("WebhookEndpointAdded", "WebhookSecretSet", "WebhookEndpointRemoved", "WebhookResendRequested"),
}
# The service records these too, under `OWN_ACTORS`.
BY_RECONCILING = {"ChargeImported", "OpenChargeImported", "ChargeRecovered", "BalanceEntryRecorded", "PostingCorrected"}
OWN_ACTORS = ("reconciler", "processor")
# One command makes many events of these. They are one action for as long as they keep coming.
IN_BULK = ("Import", "Reconciliation", "ChargeRequested")

manual_actions = Table(
    "manual_actions",
    metadata,
    Column("slot", BigInteger, primary_key=True),  # the event's position or, in bulk, its minute
    Column("first_position", BigInteger, nullable=False),
    Column("last_position", BigInteger, nullable=False),
    Column("first_at", Moment, nullable=False),
    Column("last_at", Moment, nullable=False),
    Column("payments", BigInteger, nullable=False),
    Column("kind", Name, primary_key=True),
    Column("actor", Name, primary_key=True),
    Column("currency", Name, primary_key=True),  # empty if there is no amount
    Column("amount", Numeric, nullable=False),
)


def _kind_of(change: Change) -> str | None:
    recorded = change.recorded
    match change.event:
        case charges.ChargeRequested() | charges.CaptureRequested():
            is_manual = True
        case refund_events.RefundRequested(kept_charge_id=kept_by_a_cleanup):
            is_manual = kept_by_a_cleanup is None
        case _ if recorded.type in ASKED_FOR:
            # With no key, or in a review, these follow from something else.
            is_manual = bool(recorded.idempotency_key) and getattr(change.event, "reason", None) != "review"
        case charges.ChargeImported(source="export") | refund_events.RefundedTotalImported():
            return "Import"
        case DisputeRecorded(dispute_id=dispute_id):
            return "Import" if change.after and dispute_id == exported_dispute_id(change.after) else None
        case _ if recorded.type in BY_RECONCILING:
            return None if recorded.actor in OWN_ACTORS else "Reconciliation"
        case reviews.ReviewResolved(choice=choice):
            is_manual = choice is not None
        case operations.ProcessingPaused(reason=reason) if reason == RESTORED_FROM_BACKUP:
            return "Restore"
        case operations.ProcessingPaused(reason=reason):
            is_manual = not (recorded.actor == SERVICE_ACTOR and reason.startswith("Alarm: "))
        case operations.ApiKeyCreated(name=name):
            is_manual = (recorded.actor, name) != (SERVICE_ACTOR, "first-admin")
        case _:
            is_manual = recorded.type in ONLY_BY_PEOPLE
    return recorded.type if is_manual else None


def _money_of(change: Change) -> tuple[int, str]:
    event, charge = change.event, change.after
    match event:
        case books.OpeningBalanceSet() | refund_events.RefundRequested():
            return event.amount, event.currency
        case charges.CaptureRequested() if charge:
            return event.amount, charge.currency
        case reviews.ReviewResolved() if charge:
            refund_id = next(review.refund_id for review in charge.reviews if review.id == event.review_id)
            if refund_id:
                return charge.refund(refund_id).amount, charge.currency
        case refund_events.RefundedTotalImported() | DisputeRecorded():
            return 0, ""
    return (charge.amount_captured or charge.terms.amount, charge.currency) if charge else (0, "")


async def _rows(changes: Sequence[Change], _: Lookup) -> Mapping[Table, Rows]:
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for change in changes:
        if not (kind := _kind_of(change)):
            continue
        position, at, actor = change.recorded.position, change.recorded.recorded_at, change.recorded.actor
        amount, currency = _money_of(change)
        slot = int(at.timestamp()) // 60 if kind in IN_BULK else position
        if (row := rows.get(key := (slot, kind, actor, currency))) is None:
            row = rows[key] = {"slot": slot, "kind": kind, "actor": actor, "currency": currency}
            row |= {"first_position": position, "first_at": at, "payments": 0, "amount": 0}
        row["last_position"], row["last_at"] = position, at
        row["payments"] += bool(currency)
        row["amount"] += amount
    return {manual_actions: list(rows.values())}


def _extending(insert: Insert) -> Insert:
    new = insert.excluded
    changed = {name: insert.table.c[name] + new[name] for name in ("payments", "amount")}
    changed |= {"last_position": new.last_position, "last_at": new.last_at}
    return insert.on_conflict_do_update(index_elements=insert.table.primary_key, set_=changed)


PROJECTION = Projection({manual_actions: _extending}, _rows)
