"""How a cleanup looks from outside."""

from collections import Counter
from collections.abc import Mapping, Set
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from ledger.cleanups.apologies.rules import Apologies
from ledger.cleanups.rules import CANCELED, Cleanup, CleanupStatus, totals_of
from ledger.domain.events.cleanups import (
    CleanupItem,
    CleanupTotal,
    Confidence,
    Criteria,
    Keep,
    LeftOut,
    NamedCharge,
    PassedOver,
)
from ledger.domain.values import Failure
from ledger.service.views import View

ITEMS_A_PAGE = 1000

Outcome = Literal["planned", "pending", "needs_review", "refunded", "failed", "skipped"]
ApologyState = Literal["waiting", "sent", "no_address", "no_smtp", "undeliverable"]
TO_CONTACT: tuple[ApologyState, ...] = ("no_address", "no_smtp", "undeliverable")


class CriteriaView(View):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    start: datetime | None = Field(alias="from")
    end: datetime | None = Field(alias="to")
    window_seconds: int = Field(alias="window")
    confidence: list[Confidence]
    look_alikes: bool = False
    keep: Keep
    notify: bool


class ChargeNames(View):
    id: str
    reference: str | None
    provider_payment_id: str | None
    provider_charge_id: str | None
    created_at: datetime | None = Field(description="Null, like the next three, in a plan that 0.1.0 made.")
    customer: str | None
    email: str | None
    last4: str | None

    @property
    def payer(self) -> str:
        """For people."""
        return " ".join(filter(None, (self.customer, self.email))) or (f"card {self.last4}" if self.last4 else "")


class ItemView(View):
    duplicate: ChargeNames
    kept: ChargeNames
    amount: int
    currency: str
    confidence: Confidence
    against: list[str] = Field(description="What speaks against its being a duplicate.")
    gap_seconds: int | None = Field(description="How long after the kept charge it was made. Negative if before.")
    customer: str | None
    email: str | None = Field(description="Always null in the answer to a POST, which is stored for good.")
    outcome: Outcome
    reason: Failure | None = Field(description="Why it was skipped, or failed.")
    refund: str | None
    owed: int | None = Field(description="Of a failed one: what must still go back. Null in the answer to a POST.")
    apology: ApologyState | None = Field(description="Null if none is owed.")


class PassedOverView(View):
    why: Literal["confidence", "period", "pending"]
    confidence: Confidence
    totals: list[CleanupTotal]
    look_alikes: int = Field(0, description="How many of them are alike in all but the reference.")
    advice: str = Field(description="How to include them.")


class Progress(View):
    """Items, by outcome."""

    planned: int = 0
    pending: int = 0
    needs_review: int = 0
    refunded: int = 0
    failed: int = 0
    skipped: int = 0


class MailView(View):
    """Customers, by what becomes of their apology."""

    waiting: int
    sent: int
    to_contact: int = Field(description="Those whom you must tell yourself. Each item's `apology` says why.")
    note: str | None


class CleanupSummary(View):
    id: str
    status: CleanupStatus
    created_at: datetime
    planned_by: str
    criteria: CriteriaView
    totals: list[CleanupTotal] = Field(description="What the plan would refund.")


class CleanupView(CleanupSummary):
    refunded: list[CleanupTotal] = Field(description="What has gone back so far.")
    still_owed: list[CleanupTotal] | None = Field(description="The sum of the items' `owed`.")
    progress: Progress
    mail: MailView
    items: list[ItemView]
    next_cursor: str | None = Field(description="Send it as `cursor` for more items. Null on the last page.")
    left_out: list[LeftOut] = Field(description="Duplicates that the plan will not refund, and why.")
    passed_over: list[PassedOverView] = Field(description="Those that its grades or period did not reach.")


class ApologyPreview(View):
    to: str | None = Field(description="Null if no customer in the plan has an address.")
    subject: str
    body: str


class Aftermath(NamedTuple):
    """What the payments show now, and the cleanup's own events do not. Both go by the duplicate's id."""

    handed_back: Set[str]  # refunded, until the bank failed the refund
    owed: Mapping[str, int]  # for each failed item


def cleanup_summary(cleanup: Cleanup) -> CleanupSummary:
    return CleanupSummary(
        id=cleanup.id,
        status=cleanup.status,
        created_at=cleanup.created_at,
        planned_by=cleanup.planned_by,
        criteria=CriteriaView.model_validate(cleanup.plan.criteria.model_dump()),
        totals=list(cleanup.plan.totals),
    )


def cleanup_view(
    cleanup: Cleanup,
    apologies: Apologies,
    can_mail: bool,
    emails: Mapping[str, str] | None = None,
    first_item: int = 0,
    limit: int = ITEMS_A_PAGE,
    aftermath: Aftermath | None = None,
    only: Outcome | None = None,
) -> CleanupView:
    """`emails` has the payers' addresses as they are now. Give none for an answer that will be stored."""
    handed_back, owed = aftermath or Aftermath(set(), {})
    items = list(cleanup.items.values())
    outcomes = [_outcome(cleanup, item) for item in items]
    # The worker's settings decide. Once it has written anything of mail, it has a mail server.
    will_mail = (can_mail or apologies.version > 0) and not cleanup.finished
    misled = [item for item in items if item.duplicate.id in handed_back and item.payer in apologies.sent]
    told = {item.duplicate.id for item in misled}
    states = [
        _apology(item, apologies, will_mail, emails)
        if cleanup.plan.criteria.notify and (outcome not in ("failed", "skipped") or item.duplicate.id in told)
        else None
        for item, outcome in zip(items, outcomes, strict=True)
    ]
    customers = {item.payer or item.customer or item.kept.id: s for item, s in zip(items, states, strict=True) if s}
    wanted = [n for n in range(first_item, len(items)) if only in (None, outcomes[n])]
    unpaid = ((amount, cleanup.items[name].currency) for name, amount in owed.items() if amount)
    to_tell = {item.payer for item in misled if owed.get(item.duplicate.id)}
    refunded = ((cleanup.results[item.duplicate.id].amount or 0, item.currency) for item in cleanup.at("refunded"))
    return CleanupView(
        **dict(cleanup_summary(cleanup)),
        refunded=totals_of(refunded),
        still_owed=totals_of(unpaid) if aftermath else None,
        progress=Progress.model_validate(Counter(outcomes)),
        mail=_mail_view(Counter(customers.values()), apologies.trouble, len(to_tell)),
        items=[_item_view(cleanup, items[n], outcomes[n], states[n], emails or {}, owed) for n in wanted[:limit]],
        next_cursor=str(wanted[limit]) if len(wanted) > limit else None,
        left_out=cleanup.left_out,
        passed_over=[_passed_over_view(each, cleanup.plan.criteria) for each in cleanup.plan.passed_over],
    )


def _passed_over_view(passed: PassedOver, criteria: Criteria) -> PassedOverView:
    grades = ",".join(dict.fromkeys((*criteria.confidence, passed.confidence)))
    without = ", and not only look-alikes" if criteria.look_alikes and passed.confidence == "possible" else ""
    advice = {
        "confidence": f"Check them, then plan with confidence {grades}{without}.",
        "period": "Plan with a longer period, or none.",
        "pending": "Cancel the extra payment, or plan again once it is paid.",
    }
    if passed.look_alikes:
        advice["confidence"] += (
            f" Alike in all but the reference: {passed.look_alikes:,}. To add only those, plan with look-alikes."
        )
    return PassedOverView(**dict(passed), advice=advice[passed.why])


def _outcome(cleanup: Cleanup, item: CleanupItem) -> Outcome:
    result = cleanup.results.get(item.duplicate.id)
    if result is None:
        return "skipped" if cleanup.canceled else "planned"
    if result.stage == "failed" and result.reason and result.reason.code == CANCELED.code:
        return "skipped"
    return "pending" if result.stage == "reserved" else result.stage


def _apology(
    item: CleanupItem, apologies: Apologies, will_mail: bool, emails: Mapping[str, str] | None
) -> ApologyState:
    if item.payer in apologies.sent:
        return "sent"
    if item.payer is None or (emails is not None and item.payer not in emails):
        return "no_address"
    if item.payer in apologies.abandoned:
        return "undeliverable"
    return "waiting" if will_mail else "no_smtp"


def _mail_view(customers: Counter[ApologyState], trouble: str | None, misled: int) -> MailView:
    notes = {
        f"Customers who were told of a refund that the bank has since handed back: {misled:,}.": misled,
        "No mail server is set (ONCELEDGER_SMTP_URL), so no apology is sent.": customers["no_smtp"],
        f"Customers with no email address: {customers['no_address']:,}.": customers["no_address"],
        f"Apologies that could not be delivered: {customers['undeliverable']:,}.": customers["undeliverable"],
        f"Apologies are held up: {trouble}.": trouble and customers["waiting"],
    }
    return MailView(
        waiting=customers["waiting"],
        sent=customers["sent"],
        to_contact=sum(customers[state] for state in TO_CONTACT),
        note=" ".join(note for note, holds in notes.items() if holds) or None,
    )


def _item_view(
    cleanup: Cleanup,
    item: CleanupItem,
    outcome: Outcome,
    apology: ApologyState | None,
    emails: Mapping[str, str],
    owed: Mapping[str, int],
) -> ItemView:
    result = cleanup.results.get(item.duplicate.id)
    made, kept_made = item.duplicate.created_at, item.kept.created_at

    def names(charge: NamedCharge) -> ChargeNames:
        return ChargeNames(**charge.model_dump(exclude={"stream", "payer"}), email=emails.get(charge.payer or ""))

    return ItemView(
        duplicate=names(item.duplicate),
        kept=names(item.kept),
        against=list(item.against or ()),
        gap_seconds=round((made - kept_made).total_seconds()) if made and kept_made else None,
        amount=(result and result.amount) or item.amount,
        currency=item.currency,
        confidence=item.confidence,
        customer=item.customer,
        email=emails.get(item.payer or ""),
        outcome=outcome,
        reason=result.reason if result else CANCELED if cleanup.canceled else None,
        refund=result.refund_id if result else None,
        owed=owed.get(item.duplicate.id),
        apology=apology,
    )
