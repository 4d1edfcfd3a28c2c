"""A position as the agent reads it. Every finding that holds is told, the most pressing first."""

from collections.abc import Iterator
from typing import NamedTuple

from api.console.verdict.position import Position, amount_of, failed_refunds, state_of
from api.presenting.display import money
from api.presenting.labels import Tone, span
from ledger.domain.payment import Charge

_PRESSING: tuple[Tone, ...] = ("bad", "warn")


class VerdictFinding(NamedTuple):
    tone: Tone
    headline: str
    explanation: str


def verdict_on(position: Position) -> VerdictFinding:
    first, *rest = _findings(position)
    tones = {first.tone, *(finding.tone for finding in rest)}
    return VerdictFinding(
        next((tone for tone in _PRESSING if tone in tones), first.tone),
        first.headline + "".join(finding.headline for finding in rest),
        " ".join(finding.explanation for finding in (first, *rest) if finding.explanation),
    )


def what_was_compared(position: Position) -> str:
    charge = position.subject
    terms, card = charge.terms, charge.card
    if not (terms.customer or terms.provider_customer or terms.payer or (card and card.fingerprint)):
        compared = "only its reference was compared" if charge.reference else "there was nothing to compare"
        return f"It names no customer, email address or card, so {compared}."
    return (
        "Compared with the ledger's charges for this order, and this payer's nearest within a week: "
        "payments of this amount, and holds or attempts of any."
    )


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def kind_of(paid: list[Charge]) -> str:
    references = {charge.reference for charge in paid}
    return "orders" if None not in references and len(references) == len(paid) else "payments"


def _findings(position: Position) -> Iterator[VerdictFinding]:
    if not position.order:
        yield _unpaid(position.subject)
    else:
        yield _duplicated(position) if len(position.order) > 1 else _paid_once(position)
        yield from _returns(position)
    yield from _other_lines(position)


def _unpaid(charge: Charge) -> VerdictFinding:
    match state_of(charge):
        case "waiting" if charge.voucher:
            return VerdictFinding(
                "info", "Waiting for the customer", "They have a voucher to pay in cash, and have not yet."
            )
        case "waiting":
            why = "Their bank wants them to confirm the payment. No money has moved."
            return VerdictFinding("info", "Waiting for the customer", why)
        case "hold":
            why = "The amount is reserved on the card. It drops off unless the shop captures it."
            return VerdictFinding("info", "Not charged: only a hold", why)
        case "checking":
            why = f"{_why_unsettled(charge)} Paying again under another reference could charge twice."
            return VerdictFinding("warn", "Still being checked: do not retry", why)
    failure = charge.failure if charge.phase == "failed" else None
    return VerdictFinding(
        "plain", "Not charged", f"The attempt failed: {failure.message}" if failure else "It was cancelled."
    )


def _why_unsettled(charge: Charge) -> str:
    if charge.status == "needs_review":
        return "No rule settles this safely, so it waits for a person."
    if charge.is_imported:
        return "Other code made this payment, and the provider has given no final word on it."
    if charge.unanswered_calls and charge.phase != "processing":
        return "The provider did not answer, so the card may have been charged. The ledger keeps asking until it knows."
    if charge.phase == "requested":
        return "It is waiting to go to the provider."
    return "The provider has given no final word yet."


def _duplicated(position: Position) -> VerdictFinding:
    order, sums = position.order, position.money
    often, apart = times(len(order)), span(order[-1].created_at - order[0].created_at)
    who = "The same reference was paid" if position.is_certain else "The same payer paid"
    facts = f"{who} {money(position.price, sums.currency)} {often}, {apart} apart."
    if position.owed:
        grade = "A real duplicate" if position.is_certain else "Very likely a duplicate"
        owed = f"{money(position.owed, sums.currency)} is {'still ' if sums.net < sums.taken else ''}owed back."
        return VerdictFinding("bad", f"{grade}: charged {often}", f"{facts} {owed} {_how_to_repay(position)}")
    tone, fate = _fate(position)
    if sums.net < position.price:
        stays = f"only {money(sums.net, sums.currency)}" if sums.net > 0 else "nothing"
        rest = f"More than the extra has gone back or is going, which leaves {stays} to pay for the order."
    else:
        rest = "What stays pays for the order once, so refund nothing more."
    return VerdictFinding(tone, f"Charged {often}: {fate}", f"{facts} {rest}")


def _how_to_repay(position: Position) -> str:
    if not (repayment := position.repayment):
        return "No charge can be refunded as a duplicate, as each is kept or disputed. Use Refund with another reason."
    source = "this charge" if repayment.charge.id == position.subject.id else "another of the charges"
    if repayment.amount == position.owed:
        return f"Refund it from {source}."
    return f"Refund one charge at a time, {source} first."


def _fate(position: Position) -> tuple[Tone, str]:
    sums = position.money
    if sums.disputed or sums.charged_back or sums.reversed:
        return "warn", "the bank has taken money back" if _withdrawn(position) else "disputed"
    if sums.in_review:
        return "warn", "refund being checked"
    if sums.to_approve:
        return "warn", "refund waiting for approval"
    return ("info", "refund under way") if sums.refunding else ("good", "already refunded")


def _withdrawn(position: Position) -> int:
    return sum(charge.amount_disputed + charge.amount_reversed for charge in position.order)


def _paid_once(position: Position) -> VerdictFinding:
    charge, sums = position.subject, position.money
    if sums.disputed:
        return VerdictFinding("warn", "Disputed: do not refund", "A refund now could pay the customer twice.")
    if sums.net <= 0 and (sums.charged_back or sums.reversed):
        return VerdictFinding("warn", "Taken back by the bank: do not refund", "")
    if sums.net <= 0:
        tone, fate = _fate(position)
        return VerdictFinding(tone, fate.capitalize(), "")
    if position.doubt:
        return VerdictFinding("warn", "Possibly a duplicate: check the order", "")
    if paid := position.others_in("paid"):
        return VerdictFinding(
            "info", f"{'Two' if len(paid) == 1 else 'Several'} separate {kind_of([charge, *paid])}", ""
        )
    if charge.unanswered_calls:
        why = "A call to the provider went unanswered, and the ledger settled it without charging again."
    else:
        why = "The provider took this payment one time."
    if charge.amount_captured < charge.terms.amount:
        why += f" It was first a hold of {money(charge.terms.amount, charge.currency)}, which a bank may show too."
    return VerdictFinding("good", "Charged once", why)


def _returns(position: Position) -> Iterator[VerdictFinding]:
    sums, order = position.money, position.order
    is_told = sums.net <= 0 or (len(order) > 1 and not position.owed)  # by the first finding's headline

    def shown(amount: int) -> str:
        return money(amount, sums.currency)

    if sums.refunded:
        yield VerdictFinding("plain", "", f"{shown(sums.refunded)} has been refunded.")
    if sums.refunding:
        yield VerdictFinding("plain", "", f"A refund of {shown(sums.refunding)} is on its way.")
    if sums.in_review:
        why = f"A refund of {shown(sums.in_review)} waits for a person's review, and may not have been made."
        yield VerdictFinding("warn", "" if is_told else "; a refund is being checked", why)
    if sums.to_approve:
        why = f"A refund of {shown(sums.to_approve)} waits for an admin's approval, and has not been sent."
        yield VerdictFinding("warn", "" if is_told else "; a refund waits for approval", why)
    if sums.failed:
        failure = failed_refunds(order)[-1].failure
        why = f"A refund of {shown(sums.failed)} failed, and no later one replaces it."
        advice = "" if position.owed else " Unless it was paid some other way, the customer is still waiting for it."
        yield VerdictFinding("bad", "; a refund failed", f"{why}{f' {failure.message}' if failure else ''}{advice}")
    if sums.disputed:
        yield VerdictFinding("warn", "", f"{shown(sums.disputed)} is in a dispute that the bank has yet to decide.")
    if sums.charged_back:
        why = f"The bank gave the customer {shown(sums.charged_back)} back in a dispute."
        yield VerdictFinding("warn", "" if is_told else "; a dispute was lost", why)
    if sums.reversed:
        yield VerdictFinding("warn", "", f"The bank reversed {shown(sums.reversed)}.")
    if sums.net < 0:
        verb = "stands to get" if sums.disputed or sums.refunding or sums.in_review or sums.to_approve else "has got"
        yield VerdictFinding("bad", "", f"The customer {verb} back {shown(-sums.net)} more than they paid.")
    if position.has_open_inquiry:
        why = "The bank has opened an inquiry. Answer it at Stripe, or it may become a chargeback."
        yield VerdictFinding("warn", "; the bank is asking about it", why)
    if position.has_won_its_disputes:
        yield VerdictFinding("plain", "", "The customer disputed it, and the shop won.")
    if any(charge.status == "needs_review" for charge in order):
        yield VerdictFinding("warn", "; it waits for a review", "Resolve the review before you reply.")


def _other_lines(position: Position) -> Iterator[VerdictFinding]:
    subject, paid = position.subject, position.others_in("paid")
    if doubt := position.doubt:
        yield VerdictFinding("warn", "", f"The report sees: {doubt.why}. Only the shop's records can say what was due.")
    elif paid:
        yield VerdictFinding("plain", "", _why_separate(position, paid))
    if position.others_are_duplicated:
        yield VerdictFinding(
            "warn", "; others of theirs look like duplicates", "Open the related charges before you reply."
        )
    unsettled = position.others_in("checking", "waiting")
    for other in unsettled:
        yield VerdictFinding("warn", "", f"Another payment{_named(other, subject)} has no final word yet.")
    holds, dead = position.others_in("hold"), position.others_in("declined", "released")
    for hold in holds:
        yield VerdictFinding(
            "plain", "", f"There is also a hold{_named(hold, subject)}. It drops off unless it is captured."
        )
    if dead:
        what = sorted({"a declined attempt" if state_of(one) == "declined" else "a released hold" for one in dead})
        yield VerdictFinding("plain", "", f"There was also {' and '.join(what)}, which a bank can show for some days.")
    if unsettled and state_of(subject) != "checking":
        yield VerdictFinding("warn", ", and another is still being checked: do not retry", "")
    elif (holds or dead) and position.order and not paid and position.money.net == position.price:
        yield VerdictFinding("plain", ", plus a hold that will drop off" if len(position.order) == 1 else "", "")


def _why_separate(position: Position, paid: list[Charge]) -> str:
    if not position.order:
        return "The same payer has other payments that did go through."
    charges = [position.subject, *paid]
    if any(charge.dismissed for charge in charges):
        return "Someone has checked the payer's other payments, and marked them as not duplicates."
    if kind_of(charges) == "orders":
        why = "The payer's other payments each have a reference of their own."
    else:
        why = "The duplicate report does not group it with the payer's other payments."
    if position.group and not position.owed:
        why += " They came close together, so ask whether the customer meant to order more than once."
    return why


def _named(other: Charge, subject: Charge) -> str:
    order = "the same order" if other.reference == subject.reference else other.reference
    return f" of {money(amount_of(other), other.currency)}{f' for {order}' if other.reference else ''}"
