"""Every reason for which a request is turned away. A refusal changes nothing."""

from enum import Enum


class Code(Enum):
    """A stable name (the member's, in lower case), with its title."""

    INVALID_REQUEST = "The request is not valid"
    IDEMPOTENCY_KEY_REQUIRED = "An Idempotency-Key is required"
    CARD_NUMBER_REFUSED = "Card numbers are not accepted"
    AMOUNT_NOT_SUPPORTED = "The provider cannot express this amount"
    INVALID_SIGNATURE = "The signature does not match"
    WRONG_MODE = "The event belongs to another mode"
    UNAUTHENTICATED = "A valid API key is required"
    FORBIDDEN = "This key's role may not do that"
    NOT_FOUND = "Not found"
    METHOD_NOT_ALLOWED = "Method not allowed"
    REQUEST_TIMEOUT = "The request arrived too slowly"
    REFERENCE_IN_USE = "The reference has a different live charge"
    REFERENCE_REFUNDED = "The reference was paid and the money has gone back"
    DO_NOT_RETRY = "This card should not be tried again"
    REFUND_REFERENCE_IN_USE = "The reference has a different live refund"
    REFUND_EXCEEDS_CHARGE = "The refund exceeds what is left"
    CHARGE_NOT_REFUNDABLE = "The charge cannot be refunded"
    CHARGE_DISPUTED = "The charge is disputed"
    CHARGE_CHANGED = "The charge has changed"
    CHARGE_KEPT = "The charge pays for the order"
    SEVERAL_ADDRESSES = "The customer has several addresses"
    SEVERAL_PEOPLE = "The charges may be several people's"
    CHARGE_NOT_CAPTURABLE = "The charge cannot be captured"
    CHARGE_NOT_CANCELABLE = "The charge cannot be cancelled"
    NO_ACTION_REQUIRED = "The charge is not waiting for the customer"
    REVIEW_CLOSED = "The review is closed"
    KEY_NAME_IN_USE = "An API key has this name"
    LOG_DIVERGED = "The log is not the one you were reading"
    CHANGE_FREEZE = "Risky changes are frozen"
    CATCHING_UP = "The ledger is still catching up with the provider"
    RECONCILING = "The period is being reconciled"
    NOT_RECONCILED = "The period does not agree with the provider"
    CLEANUP_CLOSED = "The cleanup is over"
    SANDBOX_REFUSED = "The sandbox cannot play that"
    BODY_TOO_LARGE = "The body is too large"
    IDEMPOTENCY_KEY_REUSED = "The Idempotency-Key was used for another request"
    INTERNAL_ERROR = "Something went wrong on our side"
    DATABASE_UNAVAILABLE = "The database is unavailable"
    PROVIDER_UNAVAILABLE = "The provider did not answer"
    OVERLOADED = "The service is overloaded"
    REPORTS_BEHIND = "The reports have not caught up"
    UNKNOWN_EVENT = "The log was written by a later release"

    @property
    def title(self) -> str:
        return self.value

    @property
    def is_temporary(self) -> bool:
        """The trouble is the service's and not the request's, which may be sent again as it is."""
        return self in _TEMPORARY

    @property
    def slug(self) -> str:
        return self.name.lower()


_TEMPORARY = {
    Code.INTERNAL_ERROR,
    Code.DATABASE_UNAVAILABLE,
    Code.PROVIDER_UNAVAILABLE,
    Code.OVERLOADED,
    Code.REPORTS_BEHIND,
    Code.UNKNOWN_EVENT,
}


class Refusal(Exception):
    """`detail` says what to do next; `members` become extra members of the problem document."""

    def __init__(self, code: Code, detail: str, **members: object) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.members = members


def invalid(field: str, message: str, code: Code = Code.INVALID_REQUEST) -> Refusal:
    return Refusal(code, f"{field}: {message}", errors=[{"field": field, "message": message}])


def not_found(kind: str) -> Refusal:
    return Refusal(Code.NOT_FOUND, f"No {kind} has this id. Check it, and that you are asking the right ledger.")
