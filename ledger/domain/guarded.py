"""What the ledger keeps of a charge that a caller drives through the guard: digests, never the parameters."""

from datetime import datetime
from typing import Literal, NamedTuple

from ledger.domain.values import Digests, Failure

ForwardedOperation = Literal["confirm", "capture"]
# The reason for cancelling a charge whose order a later call has taken.
REPLACED = "replaced"


class Forward(NamedTuple):
    """A caller's call that may move the charge's money."""

    operation: ForwardedOperation
    provider_key: str
    digest: str
    caller_key: str | None
    at: datetime
    payment_method: str | None = None
    failure: Failure | None = None
    declined_charge_id: str | None = None


class Guarded(NamedTuple):
    digests: Digests
    touched_at: datetime  # when a caller last moved it on
    session_id: str | None = None
    session_mark: str | None = None
    declined_charge_ids: tuple[str, ...] = ()
    paid_at: datetime | None = None
    lacks_card: bool = False
