"""Cleanups, for the terminal and for spreadsheets."""

from collections.abc import Iterator, Sequence
from zoneinfo import ZoneInfo

from api.cleanups import ApologyPreview
from api.cli.output import print_table, say
from api.display import local_time, money
from api.words import NO_APOLOGY
from ledger.domain.events.cleanups import CleanupTotal
from ledger.domain.money import major_units
from ledger.service.cleanup_views import TO_CONTACT, CleanupSummary, CleanupView, ItemView

ROWS_SHOWN = 20


def print_cleanup(view: CleanupView, zone: ZoneInfo, most: int = ROWS_SHOWN) -> None:
    """Each list is cut at `most` rows, with what needs a person first."""
    say(f"Cleanup {view.id}: {view.status}. Planned by {view.planned_by} at {local_time(view.created_at, zone)}.")
    items = sorted(view.items, key=lambda item: item.outcome not in ("failed", "needs_review", "skipped"))
    _print_some(view, most, ("Refund", "Keep", "Reference", "Amount", "Confidence", "Outcome"), [*map(_row, items)])
    left_out = [(left.charge, left.reference, left.reason.message) for left in view.left_out]
    _print_some(view, most, ("Left out", "Reference", "Why"), left_out)
    contacts = [
        (i.customer, i.email, i.duplicate.reference, money(i.amount, i.currency), NO_APOLOGY[i.apology])
        for i in view.items
        if i.apology in TO_CONTACT
    ]
    _print_some(view, most, ("Contact yourself", "Email", "Reference", "Amount", "Why"), contacts)
    say()
    if view.status == "planned":
        say(f"Would refund {_totals(view.totals)}. Nothing has moved.")
        if any(item.confidence == "possible" for item in view.items):
            say("Check the 'possible' ones: each may be a separate purchase, which a refund would leave unpaid.")
    else:
        counts = ", ".join(f"{count:,} {outcome.replace('_', ' ')}" for outcome, count in view.progress if count)
        say(f"Refunded {_totals(view.refunded)}. Items: {counts or 'none'}.")
    mail = view.mail
    if view.criteria.notify and view.items:
        counts = f"{mail.sent:,} sent, {mail.waiting:,} to send, {mail.to_contact:,} to make yourself"
        say(f"Apologies: {counts}. {mail.note or ''}".rstrip())


def print_summaries(summaries: Sequence[CleanupSummary], zone: ZoneInfo) -> None:
    rows = ((c.id, c.status, local_time(c.created_at, zone), c.planned_by, _totals(c.totals)) for c in summaries)
    print_table(("Cleanup", "Status", "Planned", "By", "To refund"), rows)


def print_apology(preview: ApologyPreview) -> None:
    for line in (f"To: {preview.to or '(no address)'}", f"Subject: {preview.subject}", "", *preview.body.splitlines()):
        say(line)


def item_rows(view: CleanupView) -> Iterator[Sequence[object]]:
    """Each refunded id beside its kept id, for mending the shop's own records."""
    names = ("id", "reference", "provider_payment_id", "provider_charge_id")
    facts = ("currency", "confidence", "customer", "email", "outcome", "refund", "apology")
    yield (*(f"{side}_{name}" for side in ("duplicate", "kept") for name in names), "amount", *facts, "reason")
    for item in view.items:
        yield (
            *(getattr(side, name) for side in (item.duplicate, item.kept) for name in names),
            major_units(item.amount, item.currency),
            *(getattr(item, fact) for fact in facts),
            item.reason and item.reason.code,
        )


def _row(item: ItemView) -> Sequence[object]:
    outcome = f"{item.outcome}: {item.reason.message}" if item.reason else item.outcome
    ids = (side.provider_charge_id or side.id for side in (item.duplicate, item.kept))
    return (*ids, item.duplicate.reference, money(item.amount, item.currency), item.confidence, outcome)


def _print_some(view: CleanupView, most: int, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say()
        print_table(headings, rows[:most], numbers=("Amount",))
    if len(rows) > most:
        say(f"And {len(rows) - most:,} more: onceledger cleanup show {view.id} --all (or --csv)")


def _totals(totals: Sequence[CleanupTotal]) -> str:
    parts = (f"{money(t.amount, t.currency)} on {t.charges:,} charge{'s' * (t.charges != 1)}" for t in totals)
    return ", ".join(parts) or "nothing"
