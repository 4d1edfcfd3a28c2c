"""Refunds."""

from ledger.domain.events.base import Event, WitnessedEvent
from ledger.domain.values import Failure, RefundReason


class RefundRequested(Event):
    """Part of a captured charge is reserved for return. Nothing has been sent."""

    stored_as = ("RefundRequested", 1)
    charge_id: str
    refund_id: str
    amount: int
    currency: str
    reason: RefundReason | None = None
    note: str | None = None
    reference: str | None = None
    kept_charge_id: str | None = None  # a cleanup's refund is sent only while this charge still pays
    twin_charge_ids: tuple[str, ...] | None = None  # a person's refund of a duplicate, only while one of these does
    on_behalf_of: str | None = None  # the person for whom a backend asked
    guard: str | None = None  # it came through the guard, with parameters of this digest, and only its caller sends it


class RefundStarted(Event):
    """The refund may be sent, under this key and no other."""

    stored_as = ("RefundStarted", 1)
    charge_id: str
    refund_id: str
    provider_key: str


class RefundResent(Event):
    """The refund may be sent more than once under its key, so no refusal proves that it was not made."""

    stored_as = ("RefundResent", 1)
    charge_id: str
    refund_id: str


class RefundFound(WitnessedEvent):
    """The provider has a refund that the log did not: made elsewhere or, if `forgotten`, before a restore."""

    stored_as = ("RefundFound", 1)
    charge_id: str
    refund_id: str
    provider_refund_id: str
    amount: int
    currency: str
    reason: RefundReason | None = None
    reference: str | None = None
    forgotten: bool = False


class RefundAccepted(Event):
    """The provider has the refund and no verdict yet."""

    stored_as = ("RefundAccepted", 1)
    charge_id: str
    refund_id: str
    provider_refund_id: str
    amount: int | None = None  # the provider's, if it is not what was asked for


class RefundDelayed(Event):
    """Why the provider keeps the refund pending, such as `insufficient_funds` in the shop's balance."""

    stored_as = ("RefundDelayed", 1)
    charge_id: str
    refund_id: str
    reason: str


class ChargeRefunded(WitnessedEvent):
    """Money went back. `already_counted` of it was booked before, as part of an imported total."""

    stored_as = ("ChargeRefunded", 1)
    charge_id: str
    refund_id: str
    provider_refund_id: str
    amount: int
    currency: str
    already_counted: int = 0


class RefundTraced(Event):
    """The number by which the customer's bank can find the refund, such as an ARN."""

    stored_as = ("RefundTraced", 1)
    charge_id: str
    refund_id: str
    bank_reference: str


class RefundFailed(Event):
    """The refund did not happen, or came back after it had succeeded. Its amount is refundable again."""

    stored_as = ("RefundFailed", 1)
    charge_id: str
    refund_id: str
    provider_refund_id: str | None = None
    failure: Failure
    already_counted: int | None = None  # this much was booked as part of an imported total, and is taken out of it


class RefundReclassified(WitnessedEvent):
    """What the provider lists as a refund is none: it released the uncaptured part of a hold, or reversed a debit."""

    stored_as = ("RefundReclassified", 1)
    charge_id: str
    refund_id: str


class RefundedTotalImported(WitnessedEvent):
    """An export says that at least `total` went back. `amount` of that was not yet recorded."""

    stored_as = ("RefundedTotalImported", 1)
    charge_id: str
    total: int
    amount: int
    currency: str


RefundChange = (
    RefundStarted | RefundResent | RefundAccepted | RefundDelayed | ChargeRefunded | RefundTraced | RefundFailed
)
RefundEvent = RefundRequested | RefundFound | RefundChange | RefundReclassified | RefundedTotalImported
