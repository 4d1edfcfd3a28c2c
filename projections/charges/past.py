"""A charge as it stood at a cut of the log."""

from collections.abc import Sequence

from ledger.domain.payment import Charge, Payment
from ledger.domain.refusals import Code, Refusal
from ledger.payments.streams import fold_until
from ledger.store.records import Recorded


def charge_at(history: Sequence[Recorded], charge_id: str, cut: int | None) -> tuple[Payment, Charge]:
    """`history` is its stream's, from the start. With no cut, all of it counts."""
    payment = fold_until(history[0].stream, history, cut)
    if not (charge := payment.find(charge_id)):
        raise Refusal(Code.NOT_FOUND, f"The charge did not exist yet at position {cut}.")
    return payment, charge
