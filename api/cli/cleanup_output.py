"""Cleanups, for the terminal and for spreadsheets."""

from collections.abc import Sequence

from api.cli.output import print_table, say, when
from api.presenting.display import money
from api.presenting.labels import NO_APOLOGY, PASSED_OVER, count, gap, plain
from ledger.cleanups.views import TO_CONTACT, ApologyPreview, ChargeNames, CleanupSummary, CleanupView, ItemView
from ledger.domain.events.cleanups import CleanupTotal

ROWS_SHOWN = 20


def print_cleanup(view: CleanupView, most: int) -> None:
    """Each list is cut at `most` rows, with what needs a person first."""
    say(f"Cleanup {view.id}: {view.status}. Planned by {view.planned_by} at {when(view.created_at)}.")
    items = sorted(view.items, key=lambda item: item.outcome not in ("failed", "needs_review", "skipped"))
    headings = ("Charge", "Payer", "Made", "Reference", "Amount", "Gap", "Confidence", "Outcome")
    _print_some(view, most, headings, [_row(item) for item in items])
    left_out = [[(left.charge, left.reference, left.reason.message)] for left in view.left_out]
    _print_some(view, most, ("Left out", "Reference", "Why"), left_out)
    contacts = [
        [(i.customer, i.email, i.duplicate.reference, money(i.amount, i.currency), NO_APOLOGY[i.apology])]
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
        counts = ", ".join(f"{number:,} {plain(outcome)}" for outcome, number in view.progress if number)
        say(f"Refunded {_totals(view.refunded)}. Items: {counts or 'none'}.")
        if view.still_owed:
            say(f"Still owed, as the refund failed: {_totals(view.still_owed)}.")
        elif view.progress.failed and view.still_owed is not None:
            say("Nothing is owed for the failed ones: their orders are no longer paid twice.")
    for passed in view.passed_over:
        say(f"Left out: {_totals(passed.totals)}, {PASSED_OVER[passed.why].format(passed.confidence)}. {passed.advice}")
        if passed.why != "period":
            say(f"  See them: onceledger duplicates --confidence {passed.confidence}")
        if passed.look_alikes:
            say("  Only the look-alikes: add --look-alikes to `duplicates` and to `cleanup plan`")
    mail = view.mail
    if view.criteria.notify and view.items:
        counts = f"{mail.sent:,} sent, {mail.waiting:,} to send, {mail.to_contact:,} to make yourself"
        say(f"Apologies: {counts}. {mail.note or ''}".rstrip())


def print_summaries(summaries: Sequence[CleanupSummary]) -> None:
    rows = ((c.id, c.status, when(c.created_at), c.planned_by, _totals(c.totals)) for c in summaries)
    print_table(("Cleanup", "Status", "Planned", "By", "To refund"), rows)


def print_apology(preview: ApologyPreview) -> None:
    say(f"To: {preview.to or '(no address)'}", f"Subject: {preview.subject}", "", *preview.body.splitlines())


def _row(item: ItemView) -> Sequence[Sequence[object]]:
    """Two lines: the charge to refund, and below it the one that is kept."""

    def facts(role: str, side: ChargeNames) -> Sequence[object]:
        made = side.created_at and when(side.created_at)
        return f"{role} {side.provider_charge_id or side.id}", side.payer, made, side.reference

    outcome = f"{plain(item.outcome)}: {item.reason.message}" if item.reason else plain(item.outcome)
    grade = f"{item.confidence}: {', '.join(item.against)}" if item.against else item.confidence
    amount = money(item.amount, item.currency)
    return (*facts("refund", item.duplicate), amount, gap(item.gap_seconds), grade, outcome), facts("  keep", item.kept)


def _print_some(
    view: CleanupView, most: int, headings: Sequence[str], rows: Sequence[Sequence[Sequence[object]]]
) -> None:
    """Each row is one line or more."""
    if rows:
        say()
        print_table(headings, [line for row in rows[:most] for line in row], numbers=("Amount",))
    if len(rows) > most:
        say(f"And {len(rows) - most:,} more: onceledger cleanup show {view.id} --all (or --csv)")


def _totals(totals: Sequence[CleanupTotal]) -> str:
    parts = (f"{money(t.amount, t.currency)} on {count(t.charges, 'charge')}" for t in totals)
    return ", ".join(parts) or "nothing"
