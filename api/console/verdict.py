"""The answer to "was I charged twice?", for the agent and for the customer.

It only puts into words what the ledger and the duplicate report have decided.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from api.display import money
from api.words import Tone, span
from ledger.domain.payment import Charge, Refund
from projections.duplicates.rules import DEFAULT_WINDOW_SECONDS, Group

_REFUND_TAKES = "A refund usually shows within 5 to 10 business days; sometimes the charge simply disappears instead."
_HOLD_DROPS = "No money was taken for it, and your bank will remove it, usually within a few business days."


@dataclass(frozen=True, slots=True)
class Verdict:
    tone: Tone
    headline: str
    explanation: str
    reply: str
    group: Group | None = None  # the report's group, if the verdict rests on one


@dataclass(frozen=True, slots=True)
class Case:
    """`others` are the charges under the same reference, in the same groups, or by the same payer for as much."""

    charge: Charge
    others: Sequence[Charge]
    groups: Sequence[Group]
    zone: ZoneInfo

    @property
    def amount(self) -> str:
        return _amount(self.charge)

    @property
    def purchase(self) -> str:
        return f" for {self.charge.reference}" if self.charge.reference else ""

    def day(self, moment: datetime) -> str:
        local = moment.astimezone(self.zone)
        return f"{local.day} {local:%B %Y}"

    def elsewhere(self, other: Charge) -> str:
        return "" if other.reference in (None, self.charge.reference) else f" for {other.reference}"


def subject_of(charge: Charge, attempts: Sequence[Charge]) -> Charge:
    """The verdict on a dead attempt is the verdict on the one that took its place."""
    live = [attempt for attempt in attempts if not attempt.is_dead]
    return live[0] if charge.is_dead and live else charge


def judge(case: Case) -> Verdict:
    rules: Sequence[Callable[[Case], Verdict | None]] = (
        *(_unsettled, _not_charged, _disputed, _returned),
        *(_duplicate, _twin_returned, _doubtful, _separate, _with_one_unsettled, _with_a_hold),
    )
    return next((verdict for rule in rules if (verdict := rule(case))), None) or _once(case)


def _unsettled(case: Case) -> Verdict | None:
    charge = case.charge
    if charge.status == "requires_action":
        return Verdict(
            "info",
            "Waiting for the customer",
            "Their bank wants them to confirm the payment. No money has moved.",
            f"Your payment of {case.amount}{case.purchase} is waiting for you to confirm it with your bank. "
            "You have not been charged yet.",
        )
    if charge.status not in ("pending", "needs_review"):
        return None
    if charge.status == "needs_review":
        why = "No rule settles this safely, so it waits for a person."
    elif charge.unanswered_calls:
        why = "The provider did not answer, so the card may have been charged. The ledger keeps asking until it knows."
    elif charge.phase == "requested":
        why = "It is waiting to go to the provider."
    else:
        why = "The provider has given no final word yet."
    return Verdict(
        "warn",
        "Still being checked: do not retry",
        f"{why} Paying again under another reference could charge twice.",
        f"We are still confirming your payment of {case.amount}{case.purchase}. Please do not pay again: "
        "we will tell you as soon as we know.",
    )


def _not_charged(case: Case) -> Verdict | None:
    charge = case.charge
    if charge.status == "authorized":
        return Verdict(
            "info",
            "Not charged: only a hold",
            "The amount is reserved on the card. It drops off unless the shop captures it.",
            f"The {case.amount} that you see{case.purchase} is a temporary hold. No money has been taken: it becomes "
            "a charge only if the order goes ahead, and otherwise your bank removes it.",
        )
    if charge.merged_into:
        why = "This imported line turned out to be a charge that the ledger already had."
        return Verdict("plain", "Recorded under another charge", why, "")
    if charge.is_dead:
        failed = charge.phase == "failed"
        return Verdict(
            "plain",
            "Not charged",
            (f"The attempt failed: {charge.failure.message}" if failed and charge.failure else "It was cancelled."),
            f"Your payment of {case.amount}{case.purchase} {'did not go through' if failed else 'was cancelled'}, "
            f"and you were not charged. You may see it as a pending line. {_HOLD_DROPS}",
        )
    return None


def _disputed(case: Case) -> Verdict | None:
    if not (case.charge.amount_disputed or case.charge.is_blocked_by_dispute):
        return None
    return Verdict(
        "warn",
        "Disputed: do not refund",
        "The customer's bank has taken this up. A refund now could pay them twice.",
        f"Your bank is handling a dispute about the payment of {case.amount}{case.purchase}. "
        "We cannot refund it separately, and your bank will tell you the outcome.",
    )


def _returned(case: Case) -> Verdict | None:
    charge = case.charge
    if not charge.is_returned:
        return None
    standing = [other for other in case.others if other.amount_left > 0 and _are_twins(charge, other)]
    if len(standing) == 1:
        return _duplicate_returned(case, charge)
    state, tone, headline = _refund_state(charge)
    return Verdict(
        tone,
        headline,
        f"The whole {case.amount} {state}." + (" Several charges like it still stand: see below." if standing else ""),
        f"You were charged {case.amount}{case.purchase} on {case.day(charge.created_at)}. {_refund_news(case, charge)}",
    )


def _duplicate(case: Case) -> Verdict | None:
    group = next((group for group in case.groups if group.confidence != "possible"), None)
    if group is None:
        return None
    times = len(group.duplicates) + 1
    often, excess = "twice" if times == 2 else f"{times:,} times", money(group.excess, group.currency)
    if group.confidence == "certain":
        headline, why = f"A real duplicate: charged {often}", "The same reference was paid for the same amount"
    else:
        headline, why = f"Very likely a duplicate: charged {often}", "The same payer paid the same amount"
    apart = span(group.duplicates[-1].created_at - group.keep.created_at)
    which = "This is the one to keep." if group.keep.id == case.charge.id else "This charge is an extra one."
    return Verdict(
        "bad",
        headline,
        f"{why} {often}, {apart} apart, so {excess} is owed back. {which}",
        f"You are right: we charged you {case.amount} {often}{case.purchase}, and we are sorry. "
        f"We are refunding the extra {excess} to your card. {_REFUND_TAKES}",
        group,
    )


def _twin_returned(case: Case) -> Verdict | None:
    twin = next((other for other in case.others if other.is_returned and _are_twins(case.charge, other)), None)
    if twin and twin.amount_disputed:
        return Verdict(
            "warn",
            "Charged twice: the bank has taken one back",
            "The other charge is disputed. Refunding this one too would leave the order unpaid.",
            f"We charged you twice{case.purchase}, and we are sorry. Your bank has taken the extra {_amount(twin)} "
            "back from us, and will tell you the outcome.",
        )
    return _duplicate_returned(case, twin) if twin else None


def _duplicate_returned(case: Case, extra: Charge) -> Verdict:
    state, tone, headline = _refund_state(extra)
    return Verdict(
        tone,
        f"Charged twice: {headline.lower()}",
        f"The extra {_amount(extra)} {state}. The other charge pays for the order, so refund nothing more.",
        f"We charged you twice{case.purchase}, and we are sorry. One charge stands, and the other was a mistake. "
        + _refund_news(case, extra),
    )


def _doubtful(case: Case) -> Verdict | None:
    """A `possible` group whose charges name different orders is left to `_separate`."""
    for group in case.groups:
        references = {charge.reference for charge in (group.keep, *group.duplicates)}
        if None in references or len(references) == 1:
            return Verdict(
                "warn",
                "Possibly a duplicate: check the order",
                f"The ledger sees: {', '.join(group.reasons)}. Only the shop's records can say what was due.",
                f"We can see more than one payment from you{case.purchase}. We are checking whether they were all due, "
                "and will refund any that was not.",
                group,
            )
    return None


def _separate(case: Case) -> Verdict | None:
    paid = [other for other in case.others if other.phase == "succeeded"]
    if not paid:
        return None
    charges = sorted((case.charge, *paid), key=lambda charge: charge.created_at)
    references = {charge.reference for charge in charges}
    kind = "orders" if None not in references and len(references) == len(charges) else "payments"
    group = next(iter(case.groups), None)
    if any(charge.dismissed for charge in charges):
        why = "Someone has checked, and marked them as not duplicates."
    elif kind == "orders":
        why = "Each has a reference of its own, and each was charged once."
    else:
        why = "The duplicate report does not group them."
    if group:
        why += " They came close together, so ask whether the customer meant to order more than once."
    listed = "; ".join(
        f"{_amount(charge)} on {case.day(charge.created_at)}"
        + (f" for {charge.reference}" if charge.reference else "")
        + (f" ({money(charge.amount_refunded, charge.currency)} since refunded)" if charge.amount_refunded else "")
        for charge in charges
    )
    return Verdict(
        "info",
        f"{'Two' if len(charges) == 2 else 'Several'} separate {kind}",
        why,
        f"These are separate {kind}, each charged once: {listed}. If one was a mistake, please tell us.",
        group,
    )


def _with_one_unsettled(case: Case) -> Verdict | None:
    for other in case.others:
        if other.status in ("pending", "needs_review"):
            return Verdict(
                "warn",
                "Charged once, and another is still being checked: do not retry",
                f"Another payment{case.elsewhere(other)} has no final word yet.",
                f"{_charged_once(case)} We are still confirming another payment{case.elsewhere(other)}. "
                "Please do not pay again.",
            )
    return None


def _with_a_hold(case: Case) -> Verdict | None:
    once = _charged_once(case)
    for other in case.others:
        if other.status == "authorized":
            elsewhere = case.elsewhere(other)
            return Verdict(
                "good",
                "Charged once, plus a hold that will drop off",
                f"The other line is a hold{elsewhere}. It drops off unless the shop captures it.",
                f"{once} The other line is a temporary hold{elsewhere}. No money has been taken for it, "
                "and your bank removes it unless that order goes ahead.",
            )
    dead = (other for other in case.others if other.is_dead and not other.merged_into)
    if attempt := next((other for other in dead if _reached_the_bank(other)), None):
        what = "an attempt that was declined" if attempt.phase == "failed" else "a hold that was released"
        return Verdict(
            "good",
            "Charged once, plus a hold that will drop off",
            f"There was also {what}. Banks can show that as a pending line for some days.",
            f"{once} The other line that you see is {what}. {_HOLD_DROPS}",
        )
    return None


def _once(case: Case) -> Verdict:
    charge, why = case.charge, "The provider took this payment one time, and the ledger has no other like it."
    if charge.unanswered_calls:
        why = "A call to the provider went unanswered, and the ledger settled it without charging again."
    reply = _charged_once(case)
    if charge.amount_captured < charge.terms.amount:
        reply += f" The rest of the {money(charge.terms.amount, charge.currency)} hold has been released."
    else:
        reply += " If you see a second line, please check whether it is still pending, or send us its date and amount."
    return Verdict("good", "Charged once", why, reply)


def _charged_once(case: Case) -> str:
    charge = case.charge
    card = f", on the card ending in {charge.card.last4}" if charge.card and charge.card.last4 else ""
    once = f"You were charged once: {case.amount}{case.purchase} on {case.day(charge.created_at)}{card}."
    return f"{once} {_refund_news(case, charge)}" if _refunded(charge) else once


def _are_twins(charge: Charge, other: Charge) -> bool:
    """The report drops a charge once it has gone back, so the refund's reason or the references must tell."""
    if other.phase != "succeeded":
        return False
    refunds = (*_refunds(charge), *_refunds(other))
    if any(refund.kept_charge_id in (charge.id, other.id) for refund in refunds):
        return True
    if charge.reference and charge.reference == other.reference:
        return True
    is_close = abs((charge.created_at - other.created_at).total_seconds()) <= DEFAULT_WINDOW_SECONDS
    are_two_orders = charge.reference and other.reference and all(refund.reason != "duplicate" for refund in refunds)
    return is_close and not are_two_orders


def _reached_the_bank(dead: Charge) -> bool:
    return bool(dead.card or dead.provider_charge_id or (dead.failure and dead.failure.decline_code))


def _refunds(charge: Charge) -> list[Refund]:
    return [refund for refund in charge.refunds if refund.phase != "failed"]


def _refunded(charge: Charge) -> int:
    """Refunds on their way included."""
    return charge.amount_captured - charge.amount_left - charge.amount_disputed


def _refund_state(charge: Charge) -> tuple[str, Tone, str]:
    if any(charge.refund_status(refund) == "needs_review" for refund in charge.refunds):
        return "is in a refund that waits for a person's review", "warn", "Refund being checked"
    if any(refund.is_open for refund in charge.refunds):
        return "is on its way back", "info", "Refund under way"
    return "has gone back", "good", "Already refunded"


def _refund_news(case: Case, charge: Charge) -> str:
    refunds, amount = _refunds(charge), money(_refunded(charge), charge.currency)
    if any(refund.is_open for refund in refunds):
        return f"We are refunding {amount} to your card. {_REFUND_TAKES}"
    when = f" on {case.day(refunds[-1].created_at)}" if len(refunds) == 1 and not charge.unitemised_refunds else ""
    traces = ", ".join(refund.bank_reference for refund in refunds if refund.bank_reference)
    trace = f" Your bank can trace it with this reference: {traces}." if traces else ""
    return f"We refunded {amount} to your card{when}. {_REFUND_TAKES}{trace}"


def _amount(charge: Charge) -> str:
    return money(charge.amount_captured or charge.terms.amount, charge.currency)
