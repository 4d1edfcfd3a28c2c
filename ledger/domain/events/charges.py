"""The life of a charge."""

from typing import Literal

from pydantic import Field

from ledger.domain.events.base import Event, WitnessedEvent
from ledger.domain.guarded import ForwardedOperation
from ledger.domain.values import Card, ChargeOperation, Digests, Failure, Operation, Terms


class ChargeRequested(Event):
    """The shop asked for a charge, which now holds the reference. Nothing has been sent."""

    stored_as = ("ChargeRequested", 1)
    charge_id: str
    reference: str
    attempt: int
    terms: Terms
    flags: dict[str, str] = Field(default_factory=dict)
    lane: Literal["bulk"] | None = None  # it came in a batch, and waits apart from checkouts
    guard: Digests | None = None  # it came through the guard, and its caller drives it


class ChargeStarted(Event):
    """This provider payment, and no other, may be confirmed under this key."""

    stored_as = ("ChargeStarted", 1)
    charge_id: str
    provider_payment_id: str
    provider_key: str


class SessionOpened(Event):
    """This hosted page, and no other, may be handed out. Its payment will bear `mark`."""

    stored_as = ("SessionOpened", 1)
    charge_id: str
    provider_session_id: str
    mark: str


class ChargeTermsChanged(Event):
    """A guarded charge has other terms: a caller took it over or changed it, or the provider shows another amount."""

    stored_as = ("ChargeTermsChanged", 1)
    charge_id: str
    terms: Terms
    digests: Digests


class CallForwarded(Event):
    """The guard may send a caller's confirm or capture under this key. `caller_key` is a digest of the caller's."""

    stored_as = ("CallForwarded", 1)
    charge_id: str
    operation: ForwardedOperation
    provider_key: str
    digest: str
    caller_key: str | None = None
    payment_method: str | None = None


class CardIdentified(Event):
    """A guarded charge was read for the card that paid it, if it was a card."""

    stored_as = ("CardIdentified", 1)
    charge_id: str
    card: Card | None = None


class ChargeActionRequired(Event):
    """The customer must pass a challenge, such as 3-D Secure, or pay a `voucher` in cash."""

    stored_as = ("ChargeActionRequired", 1)
    charge_id: str
    voucher: bool = False


class ChargeProcessing(Event):
    """The provider has taken the payment and has no verdict yet."""

    stored_as = ("ChargeProcessing", 1)
    charge_id: str


class ChargeAuthorized(Event):
    """The amount is held on the card. No money has moved."""

    stored_as = ("ChargeAuthorized", 1)
    charge_id: str
    provider_charge_id: str | None = None
    card: Card | None = None
    saved_payment_method: str | None = None


class CaptureRequested(Event):
    """This much of the hold may be captured under this key."""

    stored_as = ("CaptureRequested", 1)
    charge_id: str
    amount: int
    provider_key: str
    reason: str | None = None


class ChargeSucceeded(WitnessedEvent):
    """Money moved. The amount and currency are the provider's."""

    stored_as = ("ChargeSucceeded", 1)
    charge_id: str
    amount: int
    currency: str
    provider_charge_id: str | None = None
    card: Card | None = None
    saved_payment_method: str | None = None


class ChargeAdjusted(WitnessedEvent):
    """The provider shows another captured amount, or money taken back with no refund or dispute."""

    stored_as = ("ChargeAdjusted", 1)
    charge_id: str
    amount_captured: int
    amount_reversed: int


class ChargeDeclined(Event):
    """The provider said no. Its payment could still be confirmed again, so the reference stays taken."""

    stored_as = ("ChargeDeclined", 1)
    charge_id: str
    failure: Failure
    card: Card | None = None
    provider_charge_id: str | None = None  # this and the key only for a guarded charge, which may be declined again
    provider_key: str | None = None


class ChargeFailed(Event):
    """The charge has failed for good, and its reference is free."""

    stored_as = ("ChargeFailed", 1)
    charge_id: str
    failure: Failure


class CancelRequested(Event):
    """The provider will be asked to cancel. A confirmation already under way may still win."""

    stored_as = ("CancelRequested", 1)
    charge_id: str
    reason: str


class CancelRefused(Event):
    """The provider cannot cancel a voucher. The customer can pay it until it expires there."""

    stored_as = ("CancelRefused", 1)
    charge_id: str


class ChargeCanceled(Event):
    """The charge was called off for good, and its reference is free."""

    stored_as = ("ChargeCanceled", 1)
    charge_id: str
    reason: str


class ProviderCallUnanswered(Event):
    """A call got no clear answer (`look` is a read). `key_spent` means that its key will replay an error for good."""

    stored_as = ("ProviderCallUnanswered", 1)
    charge_id: str
    refund_id: str | None = None
    operation: Operation
    cause: str
    key_spent: bool = False


class ProviderKeyRenewed(Event):
    """The same step will be tried under a new key. Never used for a refund."""

    stored_as = ("ProviderKeyRenewed", 1)
    charge_id: str
    operation: ChargeOperation
    provider_key: str


class RefreshRequested(Event):
    """Someone asked for a fresh read at the provider, or another record of the payment was merged into this one."""

    stored_as = ("RefreshRequested", 1)
    charge_id: str
    merged_charge_id: str | None = None


class ChargeRefreshed(Event):
    """The charge was read at the provider, which answers the first `requests` refresh requests."""

    stored_as = ("ChargeRefreshed", 1)
    charge_id: str
    requests: int


class ChargeImported(WitnessedEvent):
    """Other code captured this charge. We read of it in an export, or at the provider."""

    stored_as = ("ChargeImported", 1)
    charge_id: str
    reference: str | None = None
    terms: Terms
    provider_payment_id: str | None = None
    provider_charge_id: str | None = None
    card: Card | None = None
    source: Literal["export", "provider"]


class OpenChargeImported(WitnessedEvent):
    """Other code has a pending debit, a hold or a voucher. It holds the reference, and no money has moved yet."""

    stored_as = ("OpenChargeImported", 1)
    charge_id: str
    reference: str | None = None
    terms: Terms
    state: Literal["processing", "authorized", "requires_action"]
    provider_payment_id: str | None = None
    provider_charge_id: str | None = None
    card: Card | None = None
    source: Literal["export", "provider"]


class WatchEnded(Event):
    """Other code's open payment is no longer polled. A webhook, a reconciliation or a refresh still reads it."""

    stored_as = ("WatchEnded", 1)
    charge_id: str
    cause: Literal["too_old", "not_found"]


class ChargeRecovered(WitnessedEvent):
    """This ledger made the payment, and forgot it when its database was restored."""

    stored_as = ("ChargeRecovered", 1)
    charge_id: str
    reference: str
    attempt: int
    terms: Terms
    provider_payment_id: str | None = None  # a hosted page has none until it is paid
    guard: Digests | None = None


class ChargeIdentified(Event):
    """A charge that we knew by one of the provider's two ids, or by an attempt that was taken back, has these."""

    stored_as = ("ChargeIdentified", 1)
    charge_id: str
    provider_payment_id: str
    provider_charge_id: str


class ChargeMerged(Event):
    """An imported charge turned out to be the same payment as another, which now carries its money."""

    stored_as = ("ChargeMerged", 1)
    charge_id: str
    into_charge_id: str


class ChargeKept(Event):
    """This charge pays for the order, so a cleanup may refund its duplicate."""

    stored_as = ("ChargeKept", 1)
    charge_id: str
    cleanup_id: str
    duplicate_charge_id: str


class ChargeReleased(Event):
    """The refund that this charge was kept for will never be sent."""

    stored_as = ("ChargeReleased", 1)
    charge_id: str
    cleanup_id: str
    duplicate_charge_id: str


class DuplicateDismissed(Event):
    """A person decided that this charge is no duplicate."""

    stored_as = ("DuplicateDismissed", 1)
    charge_id: str
    group_id: str
    reason: str
    beside_charge_id: str | None = None  # the kept charge of a `possible` group. Without it, this holds in every group


class DismissalUndone(Event):
    """A person took a dismissal back, so the charge is graded again."""

    stored_as = ("DismissalUndone", 1)
    charge_id: str
    group_id: str
    reason: str


ChargeOpening = ChargeRequested | ChargeImported | OpenChargeImported | ChargeRecovered
ChargeChange = (
    ChargeStarted
    | SessionOpened
    | ChargeTermsChanged
    | CallForwarded
    | CardIdentified
    | ChargeActionRequired
    | ChargeProcessing
    | ChargeAuthorized
    | CaptureRequested
    | ChargeSucceeded
    | ChargeAdjusted
    | ChargeDeclined
    | ChargeFailed
    | CancelRequested
    | CancelRefused
    | ChargeCanceled
    | ProviderCallUnanswered
    | ProviderKeyRenewed
    | RefreshRequested
    | ChargeRefreshed
    | WatchEnded
    | ChargeIdentified
    | ChargeMerged
    | ChargeKept
    | ChargeReleased
    | DuplicateDismissed
    | DismissalUndone
)
