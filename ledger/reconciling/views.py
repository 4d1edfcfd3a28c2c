"""How a reconciliation looks from outside. Its result is stored in this shape too."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field

from ledger.reconciling.rules import FindingKind, Outcome, Side
from ledger.service.views import View


class FindingView(View):
    outcome: Outcome
    kind: FindingKind
    provider_id: str | None
    charge: str | None
    reference: str | None
    ours: Side | None
    theirs: Side | None
    occurred_at: datetime | None
    adopted: bool = Field(description="True if this run recorded it, or news of it.")
    provider_payment_id: str | None = Field(None, description="The provider's payment that it belongs to.")
    provider_url: str | None = Field(None, description="Its page in the provider's dashboard.")
    detail: str | None = None


class FindingTotal(View):
    outcome: Outcome
    kind: FindingKind
    currency: str
    count: int
    ours: int
    theirs: int


class MovementView(View):
    """The net of the period's postings on the provider's account, and of the provider's own entries."""

    currency: str
    ours: int
    theirs: int


class ProviderBalanceView(View):
    """What the books and the provider held at the period's end, available and pending together."""

    currency: str
    ours: int
    theirs: int
    checked: bool = Field(description="False until the books have an opening balance, or the account's whole history.")


class ReconciliationView(View):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    id: str
    status: Literal["agrees", "incomplete", "differs", "failed"] = Field(
        description="`incomplete` has no differences, but something is not booked yet or is still under way, "
        "or the books lack earlier history, or their balance is not the provider's and could not be judged."
    )
    summary: str
    start: datetime = Field(alias="from")
    end: datetime = Field(alias="to")
    adopt: bool = Field(description="Whether other code's payments were to be recorded.")
    actor: str
    started_at: datetime
    finished_at: datetime
    position: int = Field(description="The end of the log when the run finished.")
    differences: int
    adopted: int
    counts: dict[Outcome, int]
    totals: list[FindingTotal]
    books_position: int | None = Field(None, description="The postings up to here were checked. Null if none were.")
    movements: list[MovementView] = Field(default_factory=list)
    with_balance: bool = Field(True, description="Whether the provider's balance was asked for.")
    balances: list[ProviderBalanceView] = Field(
        default_factory=list, description="Empty if the balance was not asked for, or the key may not read it."
    )
    lacks_history: list[str] = Field(
        default_factory=list,
        description="Currencies in which the provider has earlier entries that neither a run nor an opening balance "
        "covers, unless the balance ties all the same. A close then needs a reason.",
    )
