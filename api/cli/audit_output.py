"""What `verify` and `replay` show to people."""

from api.cli.output import local_zone, print_table, say
from api.presenting.display import money
from projections.audit.faults import Check
from projections.audit.replay import ReplayStep
from projections.audit.verify import Verification
from projections.engine.reader import Page

_PASSED: dict[Check, str] = {
    "chain": "Positions have no gap, and every hash follows from the one before.",
    "checkpoints": "The log holds every checkpoint given.",
    "rules": "Versions have no gap, and the ledger's own decisions kept its rules.",
    "keys": "Every command's idempotency key is still stored.",
    "projections": "The projections equal a fresh replay, and so do the balances that reports give.",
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


def print_steps(steps: Page[ReplayStep]) -> None:
    by_charge: dict[str, list[ReplayStep]] = {}
    for step in steps.data:
        by_charge.setdefault(step.charge.id, []).append(step)
    for its_steps in by_charge.values():
        charge = its_steps[0].charge
        say(f"{charge.id}: {money(charge.amount, charge.currency)} for {charge.reference or 'no reference'}")
        headings = ("#", f"Recorded ({local_zone().key})", "Event", "Status", "Captured", "Refunded")
        print_table(headings, (_row(step) for step in its_steps), numbers=("#", "Captured", "Refunded"))
        say()
    say(f"At position {steps.position:,}.")


def _row(step: ReplayStep) -> tuple[object, ...]:
    charge, recorded = step.charge, f"{step.recorded_at.astimezone(local_zone()):%Y-%m-%d %H:%M:%S}"
    figures = (money(amount, charge.currency) for amount in (charge.amount_captured, charge.amount_refunded))
    return step.position, recorded, step.type, charge.status, *figures
