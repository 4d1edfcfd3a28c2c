"""A reference's charges and history, for the terminal."""

from collections.abc import Sequence

from api.cli.output import print_table, say, when
from api.presenting.display import money
from api.presenting.labels import plain
from api.presenting.timeline import timeline
from ledger.domain.payment import Payment
from ledger.store.records import Recorded


def print_history(payment: Payment, history: Sequence[Recorded], fees: Sequence[Recorded] = ()) -> None:
    print_table(
        ("Charge", "Reference", "Status", "Amount", "Refunded", "At the provider"),
        (
            (
                charge.id,
                charge.reference,
                plain(charge.status),
                money(charge.amount_captured or charge.terms.amount, charge.currency),
                money(charge.amount_refunded, charge.currency),
                charge.provider_payment_id or charge.provider_charge_id,
            )
            for charge in payment.charges
        ),
        numbers=("Amount", "Refunded"),
    )
    say()
    rows = (
        (event.position, when(event.occurred_at), event.type, f"{told.text} {told.note or ''}")
        for event, _, told in timeline(history, fees)
    )
    print_table(("Position", "When", "Event", "What happened"), rows, numbers=("Position",))
