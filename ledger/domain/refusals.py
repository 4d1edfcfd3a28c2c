"""Every reason for which a request is turned away. A refusal changes nothing."""

from enum import Enum


class Code(Enum):
    """A stable name (the member's, in lower case), with its HTTP status and title."""

    INVALID_REQUEST = 400, "The request is not valid"
    IDEMPOTENCY_KEY_REQUIRED = 400, "An Idempotency-Key is required"
    CARD_NUMBER_REFUSED = 400, "Card numbers are not accepted"
    AMOUNT_NOT_SUPPORTED = 400, "The provider cannot express this amount"
    INVALID_SIGNATURE = 400, "The signature does not match"
    WRONG_MODE = 400, "The event belongs to another mode"
    UNAUTHENTICATED = 401, "A valid API key is required"
    FORBIDDEN = 403, "This key's role may not do that"
    NOT_FOUND = 404, "Not found"
    METHOD_NOT_ALLOWED = 405, "Method not allowed"
    REQUEST_TIMEOUT = 408, "The request arrived too slowly"
    REFERENCE_IN_USE = 409, "The reference has a different live charge"
    REFERENCE_REFUNDED = 409, "The reference was paid and the money has gone back"
    DO_NOT_RETRY = 409, "This card should not be tried again"
    REFUND_REFERENCE_IN_USE = 409, "The reference has a different live refund"
    REFUND_EXCEEDS_CHARGE = 409, "The refund exceeds what is left"
    CHARGE_NOT_REFUNDABLE = 409, "The charge cannot be refunded"
    CHARGE_DISPUTED = 409, "The charge is disputed"
    CHARGE_CHANGED = 409, "The charge has changed"
    CHARGE_KEPT = 409, "The charge pays for the order"
    SEVERAL_ADDRESSES = 409, "The customer has several addresses"
    CHARGE_NOT_CAPTURABLE = 409, "The charge cannot be captured"
    CHARGE_NOT_CANCELABLE = 409, "The charge cannot be cancelled"
    NO_ACTION_REQUIRED = 409, "The charge is not waiting for the customer"
    REVIEW_CLOSED = 409, "The review is closed"
    KEY_NAME_IN_USE = 409, "An API key has this name"
    LOG_DIVERGED = 409, "The log is not the one you were reading"
    CHANGE_FREEZE = 409, "Risky changes are frozen"
    CATCHING_UP = 409, "The ledger is still catching up with the provider"
    RECONCILING = 409, "The period is being reconciled"
    NOT_RECONCILED = 409, "The period does not agree with the provider"
    CLEANUP_CLOSED = 409, "The cleanup is over"
    SANDBOX_REFUSED = 409, "The sandbox cannot play that"
    BODY_TOO_LARGE = 413, "The body is too large"
    IDEMPOTENCY_KEY_REUSED = 422, "The Idempotency-Key was used for another request"
    INTERNAL_ERROR = 500, "Something went wrong on our side"
    DATABASE_UNAVAILABLE = 503, "The database is unavailable"
    PROVIDER_UNAVAILABLE = 503, "The provider did not answer"
    OVERLOADED = 503, "The service is overloaded"
    REPORTS_BEHIND = 503, "The reports have not caught up"
    UNKNOWN_EVENT = 503, "The log was written by a later release"

    def __init__(self, status: int, title: str) -> None:
        self.status = status
        self.title = title

    @property
    def slug(self) -> str:
        return self.name.lower()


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
