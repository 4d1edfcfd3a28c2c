"""The ledger's status, its backlog and its flags, for the terminal."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from api.cli.output import print_table, say, when
from api.monitoring.health import RoleView
from api.presenting.display import money
from api.presenting.labels import count, span
from api.workflows.status import LOST_BY_A_RESTORE, FlagsPage, Processing, Status
from ledger.alarms.views import AlarmView
from ledger.backlog.views import BacklogTotal
from ledger.controls.views import FlagView, PausesView
from ledger.service.runner import utc_now
from ledger.store.inbox import WaitingWebhooks
from projections.charges.flags import Comparison
from projections.duplicates.recent import RecentDuplicates
from projections.duplicates.trend import REACH, Trend

_VERDICTS = {
    "no_worse": "Flagged charges are doing no worse than the rest.",
    "too_few": "Too few charges on one side to tell yet.",
}


def print_status(status: Status) -> None:
    last = status.reconciliation
    lines = [
        ("Mode", status.mode),
        *(("CANNOT STORE", line) for line in filter(None, [status.cannot_store])),
        *(("CLOCK", line) for line in status.clock),
        *(("ALARM", line) for alarm in status.alarms for line in (alarm.message, _alarm_age(alarm))),
        *(("Processing", line) for line in pause_lines(status)),
        *(("Role", _role_line(role)) for role in status.roles),
        *_figure_lines(status),
        *_webhook_lines(status.webhooks),
        *(("Cleanup running", cleanup_id) for cleanup_id in status.cleanups),
        *(("Flag", flag_line(flag)) for flag in status.flags),
        ("Freeze", f"until {when(status.frozen_until)}" if status.frozen_until else "not now"),
        ("Projection lag", f"{status.projection_lag:,} events, of {status.position:,}"),
        ("Reconciled", f"{when(last.finished_at)}: {last.summary}" if last else "never"),
    ]
    for label, line in lines:
        say(f"{label:<18}{line}")


def _webhook_lines(waiting: WaitingWebhooks) -> Iterator[tuple[str, str]]:
    if waiting.oldest_since:
        counts = f"{waiting.ours:,} about our charges, {waiting.others:,} about other code's"
        yield "Webhooks waiting", f"{counts}, the oldest since {when(waiting.oldest_since)}"


def _role_line(role: RoleView) -> str:
    if role.state == "down":
        since = f" since {when(role.last_seen_at)}" if role.last_seen_at else ""
        return f"{role.role} DOWN{since}. {role.trouble}"
    restarted = f", restarted {count(role.restarts, 'time')}" if role.restarts else ""
    state = f"FAILING{restarted}. {role.trouble}" if role.trouble else f"running{restarted}"
    return f"{role.role} ({role.processes}) {state}" if role.processes > 1 else f"{role.role} {state}"


def _figure_lines(status: Status) -> Iterator[tuple[str, str]]:
    def since(moment: datetime | None) -> str:
        return f", the oldest since {when(moment)}" if moment else ""

    if not ((backlog := status.backlog) and status.duplicates and status.trend):
        yield "NO REPORTS", str(status.reports_trouble)
        return
    if status.stale_since:
        age = span(utc_now() - status.stale_since)
        yield "STALE", f"What follows is as of position {status.position:,}, {age} behind the log."
    yield "Unsettled", f"{backlog.pending:,}{since(backlog.oldest_pending_since)}"
    yield from (("Waiting", total_line(total)) for total in backlog.waiting)
    yield "Unknown outcomes", f"{backlog.unknown_outcomes:,}{since(backlog.oldest_unknown_since)}"
    yield "In review", f"{backlog.in_review:,}"
    yield from _trend_lines(status.trend)
    yield from (("Duplicates", line) for line in _duplicate_lines(status.duplicates, status.trend))


def _alarm_age(alarm: AlarmView) -> str:
    counted = f" Last counted at {when(alarm.counted_at)}." if alarm.counted_at else ""
    return f"Raised {span(utc_now() - alarm.raised_at)} ago, at {when(alarm.raised_at)}.{counted}"


def _trend_lines(trend: Trend) -> Iterator[tuple[str, str]]:
    for label, made in (("Duplicates made", trend.duplicates), ("Look-alikes made", trend.look_alikes)):
        if not made.latest_at:
            yield label, "none among the newest charges" if trend.counted_from else f"none in {REACH.days} days"
            continue
        counts = f"{made.last_ten_minutes:,} in 10 minutes, {made.last_hour:,} in an hour, {made.last_day:,} in a day"
        yield label, f"{counts}. The latest at {when(made.latest_at)}"
    if trend.counted_from:
        yield "Counted from", f"{when(trend.counted_from)}. For earlier ones: onceledger duplicates"


def _duplicate_lines(recent: RecentDuplicates, trend: Trend) -> list[str]:
    found = (f"{count(t.groups, f'{t.confidence} group')} ({money(t.excess, t.currency)})" for t in recent.totals)
    among = "in the last 24 hours" if recent.complete else "among the newest charges. For all: onceledger duplicates"
    lines = [f"{', '.join(found) or 'none'} {among}"]
    if any(total.confidence == "possible" for total in recent.totals):
        lines.append("A plan leaves the possible ones out. Check them: onceledger duplicates --confidence possible")
        lines.append("To include them: onceledger cleanup plan --confidence certain,likely,possible")
    if trend.look_alikes.not_returned:
        lines.append("To include only the look-alikes: onceledger cleanup plan --look-alikes")
    return lines


def pause_lines(view: PausesView) -> list[str]:
    lines = [
        f"{pause.scope} PAUSED {'' if p is pause else 'again '}by {p.actor} at {when(p.since)}: {p.reason}"
        for pause in view.pauses
        for p in (pause, *pause.later)
    ]
    paused = {pause.scope for pause in view.pauses}
    running = [scope for scope in ("charges", "refunds") if scope not in paused]
    if hold := view.hold:
        return [f"HELD since {when(hold.since)}: {hold.message}", *filter(None, [hold.trouble]), *lines]
    return [*lines, f"{' and '.join(running)} running"] if running else lines


def print_restore(view: PausesView) -> None:
    if restore := view.restore:
        say(f"The log ended at position {restore.log_end:,}, recorded at {when(restore.log_ended_at)}.")
        say(f"Payments and refunds that it lacked, and the provider had: {restore.forgotten:,}.")
        say(LOST_BY_A_RESTORE)


def total_line(total: BacklogTotal) -> str:
    noun = total.scope if total.count != 1 else total.scope.removesuffix("s")
    return f"{total.count:,} {noun}, {money(total.amount, total.currency)}"


def flag_line(flag: FlagView) -> str:
    if not flag.percent:
        return f"{flag.name} is off"
    return f"{flag.name} is {flag.value} for {flag.percent}% of references, set by {flag.actor}: {flag.reason}"


def print_waiting(processing: Processing, waiting: Sequence[BacklogTotal]) -> None:
    say(f"Waiting: {'; '.join(map(total_line, waiting)) or 'nothing'}.")
    if processing.stale:
        say(f"That is as of position {processing.position:,}. The reports are behind the log, so more may be waiting.")
    if processing.look_alikes and any(total.scope == "charges" for total in waiting):
        say(f"Look-alikes: {processing.look_alike_charges:,} would charge a customer the same amount again.")
        rows = (
            (
                group.customer,
                money(group.amount, group.currency),
                group.waiting,
                group.succeeded,
                " ... ".join(dict.fromkeys((group.first_reference, group.last_reference))),
            )
            for group in processing.look_alikes
        )
        figures = ("Amount", "Waiting", "Just charged")
        print_table(("Customer", *figures, "Waiting references"), rows, numbers=figures)
        if close := processing.close_look_alike_charges:
            say(f"To drop the {close:,} that are close in time and alike in all but the reference:")
            say("  onceledger cancel-pending --look-alikes --from TIME --reason REASON")
        if close < processing.look_alike_charges:
            say("To drop all that waits from a period: onceledger cancel-pending --from TIME --reason REASON")


def print_flags(page: FlagsPage) -> None:
    for flag in page.data:
        say(f"{flag_line(flag)}. ({flag.description}.)")
        if flag.comparison:
            _print_comparison(flag.comparison)
    if page.frozen_until:
        say(f"No flag may be raised until {when(page.frozen_until)}.")


def _print_comparison(comparison: Comparison) -> None:
    figures = ("Charges", "Unanswered", "Failed", "Median ms", "95% ms")
    rows = (
        (
            name,
            f"{side.charges:,}",
            *(f"{part / side.charges:.1%}" if side.charges else None for part in (side.unanswered, side.failed)),
            side.median_ms,
            side.p95_ms,
        )
        for name, side in (("flagged", comparison.flagged), ("the rest", comparison.rest))
    )
    print_table(("Traffic", *figures), rows, numbers=figures)
    say(_VERDICTS.get(comparison.verdict) or f"Flagged charges are doing WORSE: {', '.join(comparison.worse_in)}.")
