"""Money that a customer's bank asks back."""

from ledger.domain.events.base import WitnessedEvent


class DisputeRecorded(WitnessedEvent):
    """A dispute or inquiry opened or changed. `replaces` names the stand-in that an import made for it."""

    stored_as = ("DisputeRecorded", 1)
    charge_id: str
    dispute_id: str
    amount: int
    currency: str
    status: str
    reason: str | None = None
    funds_withdrawn: bool
    charge_refundable: bool
    replaces: str | None = None
    part_withdrawn: int | None = None  # what is withdrawn, when that is neither nothing nor `amount`
