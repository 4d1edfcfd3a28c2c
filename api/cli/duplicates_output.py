"""The duplicate report for people: how much, when, who and why."""

from collections.abc import Sequence

from api.cli.output import heading, print_table, say, when
from api.presenting.display import money
from api.presenting.labels import count
from projections.duplicates.alike import Candidate, payer_name
from projections.duplicates.rules import CONFIDENCES, Group
from projections.duplicates.summary import EmailOf, histogram, totals_of

_BAR_WIDTH = 40
_IDS_SHOWN = 3


def groups_to_show(groups: Sequence[Group], limit: int) -> list[Group]:
    """The surest first, and among those the newest."""
    return sorted(groups, key=lambda group: CONFIDENCES.index(group.confidence))[:limit]


def print_duplicates(groups: Sequence[Group], shown: Sequence[Group], email_of: EmailOf) -> None:
    if not groups:
        say("No duplicates.")
        return
    people = len({payer_name(charge) for group in groups for charge in group.duplicates})
    duplicates = sum(len(group.duplicates) for group in groups)
    say(f"{count(duplicates, 'duplicate charge')} in {count(len(groups), 'group')}, to {count(people, 'payer')}.")

    heading("How much")
    totals = ((t.confidence, f"{t.groups:,}", money(t.excess, t.currency)) for t in totals_of(groups))
    print_table(("Confidence", "Groups", "Excess"), totals, numbers=("Groups", "Excess"))

    heading("When")
    first, last = min(group.duplicates[0].created_at for group in groups), groups[0].duplicates[-1].created_at
    say(f"First at {when(first)}, last at {when(last)}.")
    bars = histogram(groups)
    tallest = max(bar.duplicates for bar in bars)
    for before, bar in zip([None, *bars], bars, strict=False):
        if before and before.end != bar.start:
            say("  ...")
        drawn = "#" * max(1, bar.duplicates * _BAR_WIDTH // tallest)
        say(f"  {when(bar.start)}  {drawn} {bar.duplicates:,}")

    heading("Who, and why")
    for group in shown:
        _print_group(group, f"too much. {group.id}", email_of)
    if len(shown) < len(groups):
        say(f"{count(len(groups) - len(shown), 'more group')}: raise --limit, or use --csv or --json for all.")


def print_pending(pending: Sequence[Group], limit: int, email_of: EmailOf) -> None:
    if not pending:
        return
    heading("Not yet paid twice")
    say(f"{count(len(pending), 'order')} with a second payment that is pending or on hold. Cancel one while you can.")
    for group in pending[:limit]:
        _print_group(group, "may be paid too much.", email_of)
    if len(pending) > limit:
        say(f"{count(len(pending) - limit, 'more order')}: raise --limit, or use --json for all.")


def _print_group(group: Group, verdict: str, email_of: EmailOf) -> None:
    say(f"{_payer(group.duplicates[0], email_of)}: {money(group.excess, group.currency)} {verdict}")
    say(f"  {group.confidence}: {group.why}")
    shown = (group.keep, *group.duplicates[:_IDS_SHOWN])
    payers = [_payer(charge, email_of) for charge in shown]
    for charge, payer in zip(shown, payers, strict=True):
        role = "keep" if charge is group.keep else "extra"
        facts = (charge.id, when(charge.created_at), money(charge.amount, charge.currency))
        names = (charge.reference, payer if len(set(payers)) > 1 else None)
        say(f"  {role:<5} {'  '.join((*facts, *filter(None, names)))}")
    if len(group.duplicates) > _IDS_SHOWN:
        say(f"  and {len(group.duplicates) - _IDS_SHOWN:,} more")
    say()


def _payer(charge: Candidate, email_of: EmailOf) -> str:
    names = (charge.customer or charge.provider_customer, charge.payer and email_of(charge.payer))
    return " ".join(filter(None, names)) or ("one card" if charge.fingerprint else "unknown payer")
