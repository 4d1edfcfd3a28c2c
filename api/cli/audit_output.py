"""What `verify` and `replay` show to people."""

from zoneinfo import ZoneInfo

from api.cli.output import print_table, say
from api.display import local_time, money
from ledger.service.views import ChargeView
from projections.audit.faults import Check
from projections.audit.replay import Step
from projections.audit.verify import Verification
from projections.reader import Page

_PASSED: dict[Check, str] = {
    "chain": "Positions have no gap, and every hash follows from the one before.",
    "checkpoints": "The log holds every checkpoint given.",
    "rules": "Versions have no gap, and the ledger's own decisions kept its rules.",
    "keys": "Every command's idempotency key is still stored.",
    "projections": "The projections equal a fresh replay, and their postings sum to zero.",
}


def print_verification(result: Verification) -> None:
    if fault := result.fault:
        say(f"FAILED{'' if fault.position is None else f' at position {fault.position}'} ({fault.check})")
        say(fault.detail)
        return
    say(f"Verified {result.position:,} events. The last hash is {result.hash}.")
    for check in result.passed:
        say(f"  ok  {_PASSED[check]}")
    if "keys" in result.passed and result.projections_position != result.position:
        built = result.projections_position is not None
        say(f"The projections stood at {result.projections_position}." if built else "No projections are built yet.")
    if "checkpoints" not in result.passed:
        say("Only --checkpoint can show a chain that was recomputed, or cut short.")
    if result.totals:
        say()
        rows = ((t.currency, money(t.debits, t.currency), money(t.credits, t.currency)) for t in result.totals)
        print_table(("Currency", "Debits", "Credits"), rows, numbers=("Debits", "Credits"))


def print_steps(steps: Page[Step], zone: ZoneInfo) -> None:
    figures = ("Amount", "Captured", "Refunded")
    rows = (
        (
            step.position,
            local_time(step.recorded_at, zone),
            step.actor,
            step.type,
            step.charge.id,
            step.charge.status,
            *_figures(step.charge),
        )
        for step in steps.data
    )
    print_table(("Position", "Recorded", "Who", "Event", "Charge", "Status", *figures), rows, ("Position", *figures))
    say(f"At position {steps.position:,}.")


def _figures(charge: ChargeView) -> list[str]:
    return [
        money(amount, charge.currency) for amount in (charge.amount, charge.amount_captured, charge.amount_refunded)
    ]
