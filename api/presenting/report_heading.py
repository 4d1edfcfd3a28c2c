"""A report's parameters, position and control totals, in words."""

from zoneinfo import ZoneInfo

from api.presenting.display import local_time, money
from projections.books.statement import PeriodReport, Statement


def describe(report: PeriodReport) -> list[str]:
    zone = ZoneInfo(report.timezone)
    start = local_time(report.start, zone) if report.start else "the beginning"
    end = f"to {local_time(report.end, zone)}" if report.end else "onwards"
    state = "Closed at" if report.closed else "At"
    lines = [f"From {start} {end} ({report.timezone}). {state} position {report.position:,}."]
    for total in report.totals:
        debits, credits = (money(amount, total.currency) for amount in (total.debits, total.credits))
        lines.append(f"{total.currency}: postings {total.postings:,}, debits {debits}, credits {credits}.")
    for check in report.checks if isinstance(report, Statement) else ():
        ours, theirs = (money(amount, check.currency) for amount in (check.postings, check.entries))
        verdict = "as do the provider's recorded entries"
        if check.postings != check.entries:
            verdict = f"but the provider's recorded entries to {theirs}. Reconcile the period"
        lines.append(f"{check.currency}: the period's postings come to {ours}, {verdict}.")
    return lines
