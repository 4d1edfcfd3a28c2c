"""A reference's charges and history, for the terminal."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import orjson

from api.cli.output import print_table, say
from api.display import local_time, money
from ledger.domain.payment import Payment
from ledger.store.records import Recorded


def print_history(payment: Payment, history: Sequence[Recorded], zone: ZoneInfo) -> None:
    print_table(
        ("Charge", "Reference", "Status", "Amount", "Refunded", "At the provider"),
        (
            (
                charge.id,
                charge.reference,
                charge.status,
                money(charge.amount_captured or charge.terms.amount, charge.currency),
                money(charge.amount_refunded, charge.currency),
                charge.provider_payment_id or charge.provider_charge_id,
            )
            for charge in payment.charges
        ),
        numbers=("Amount", "Refunded"),
    )
    say()
    rows = ((e.position, local_time(e.occurred_at, zone), e.actor, e.type, _details(e)) for e in history)
    print_table(("Position", "When", "Who", "Event", "Details"), rows, numbers=("Position",))


def _details(recorded: Recorded) -> str:
    data = orjson.loads(recorded.data)
    return ", ".join(
        f"{name} {value}" for name, value in data.items() if isinstance(value, str | int) and name != "charge_id"
    )
