"""A position as the customer is told it. It promises only what the ledger has been asked to do."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from api.console.verdict.findings import kind_of, times
from api.console.verdict.position import (
    Money,
    Position,
    amount_of,
    money_of,
    shares_only_a_card,
    state_of,
)
from api.presenting.display import money
from ledger.domain.payment import Charge

_REFUND_TAKES = "A refund usually shows within 5 to 10 business days; sometimes the charge simply disappears instead."
_HOLD_DROPS = "No money was taken for it, and your bank will remove it, usually within a few business days."
_MOST_LISTED = 10


def reply_to(position: Position, zone: ZoneInfo) -> str:
    own = _paid(position, zone) if position.order else [_unpaid(position.subject)]
    return " ".join((*own, *_other_payments(position, zone), *_unpaid_lines(position), *_closing(position)))


def _unpaid(charge: Charge) -> str:
    payment = f"{_amount(charge)}{_for(charge)}"
    match state_of(charge):
        case "waiting":
            what = "pay the voucher" if charge.voucher else "confirm it with your bank"
            return f"Your payment of {payment} is waiting for you to {what}. No money has been taken for it yet."
        case "checking":
            return f"We are still confirming your payment of {payment}."
        case "hold":
            return (
                f"The {payment} is a temporary hold. No money has been taken for it: it becomes a charge only if the "
                "order goes ahead, and otherwise your bank removes it."
            )
    ended = f"Your payment of {payment} {'did not go through' if charge.phase == 'failed' else 'was cancelled'}"
    if state_of(charge) == "unsent":
        return f"{ended}, and no money was taken for it."
    return f"{ended}. You may see it as a pending line. {_HOLD_DROPS}"


def _paid(position: Position, zone: ZoneInfo) -> Iterator[str]:
    charge, order, sums = position.subject, position.order, position.money
    if len(order) > 1:
        purchase = next(filter(None, map(_for, order)), "")
        yield f"We charged you {_amount(charge)} {times(len(order))}{purchase} instead of once, and we are sorry."
    else:
        card = f", on the card ending in {charge.card.last4}" if charge.card and charge.card.last4 else ""
        once = "" if position.doubt or position.others_in("paid") else " once:"
        yield f"You were charged{once} {_amount(charge)}{_for(charge)} on {_day(charge.created_at, zone)}{card}."
    if charge.amount_captured < charge.terms.amount:
        yield f"The rest of the {money(charge.terms.amount, charge.currency)} hold has been released."
    yield from _returns(order, sums, zone)
    if position.has_open_inquiry:
        yield "Your bank has asked us about this payment, and has taken no money back for that."
    if position.has_won_its_disputes:
        yield "Your bank looked into a dispute, and decided that the payment stands."
    if position.owed:
        yield f"We {'still ' if sums.net < sums.taken else ''}owe you {money(position.owed, sums.currency)}."


def _returns(paid: Sequence[Charge], sums: Money, zone: ZoneInfo) -> Iterator[str]:
    def shown(amount: int) -> str:
        return money(amount, sums.currency)

    if sums.refunded:
        made = [refund for charge in paid for refund in charge.refunds if refund.phase == "succeeded"]
        is_one = len(made) == 1 and made[0].amount == sums.refunded
        yield f"We refunded {shown(sums.refunded)}{f' on {_day(made[0].created_at, zone)}' if is_one else ''}."
        if traces := [refund.bank_reference for refund in made if refund.bank_reference][:_MOST_LISTED]:
            which = "it with this reference" if len(made) == 1 else f"{len(traces)} of the refunds by reference"
            yield f"Your bank can trace {which}: {', '.join(traces)}."
    if sums.refunding:
        yield f"We are refunding {'a further ' if sums.refunded else ''}{shown(sums.refunding)}."
    if sums.in_review:
        yield f"We are checking whether a refund of {shown(sums.in_review)} went through."
    if sums.to_approve:
        yield f"A refund of {shown(sums.to_approve)} has been requested, and is waiting for approval."
    if sums.failed:
        yield f"A refund of {shown(sums.failed)} did not go through, and we are looking into it."
    if sums.disputed:
        yield f"Your bank is handling a dispute over {shown(sums.disputed)}, and will tell you the outcome."
    if sums.charged_back:
        yield f"Your bank returned {shown(sums.charged_back)} to you after a dispute."
    if sums.reversed:
        yield f"Your bank took {shown(sums.reversed)} back from us."


def _other_payments(position: Position, zone: ZoneInfo) -> Iterator[str]:
    paid = position.others_in("paid")

    def listed(other: Charge) -> str:
        returns = " ".join(_returns([other], money_of([other], other.currency), zone)).removesuffix(".")
        line = f"{_named(other, position)} on {_day(other.created_at, zone)}"
        return f"{line} ({returns})" if returns else line

    if paid:
        if position.order and not position.doubt and kind_of([position.subject, *paid]) == "orders":
            what = "separate orders" if len(paid) > 1 else "a separate order"
        else:
            what = "other payments" if len(paid) > 1 else "another payment"
        more = f"; and {len(paid) - _MOST_LISTED:,} more" if len(paid) > _MOST_LISTED else ""
        yield f"We also see {what}: {'; '.join(map(listed, paid[:_MOST_LISTED]))}{more}."
    if position.doubt:
        yield "We are checking whether you paid more than was due, and will refund anything that was not."
    elif paid and position.order:
        yield "If you did not mean to pay for each, please tell us."


def _unpaid_lines(position: Position) -> Iterator[str]:
    for other in position.others_in("checking", "waiting")[:_MOST_LISTED]:
        if state_of(other) == "checking":
            yield f"We are still confirming another payment of {_named(other, position)}."
        else:
            yield f"Another payment of {_named(other, position)} was begun, and has not been completed."
    for hold in position.others_in("hold")[:_MOST_LISTED]:
        yield (
            f"You may also see a temporary hold of {_named(hold, position)}. No money has been taken for it, "
            "and your bank removes it unless it is needed for an order."
        )
    if dead := position.others_in("declined", "released"):
        lines = dict.fromkeys(
            f"{'an attempt' if state_of(one) == 'declined' else 'a hold'} of {_amount(one)} that was {state_of(one)}"
            for one in dead[-_MOST_LISTED:]
        )
        yield f"You may also see a pending line for {', or '.join(lines)}. {_HOLD_DROPS}"


def _closing(position: Position) -> Iterator[str]:
    sums = position.money
    if sums.refunded or sums.refunding:
        yield _REFUND_TAKES
    if state_of(position.subject) == "checking" or position.others_in("checking", "waiting"):
        yield "Please do not pay again: we will tell you as soon as we know."
    elif len(position.order) == 1 and not position.others and not position.doubt and sums.net == sums.taken:
        yield "If you see a second line, please check whether it is still pending, or send us its date and amount."


def _named(other: Charge, position: Position) -> str:
    return _amount(other) + ("" if shares_only_a_card(position.subject, other) else _for(other))


def _amount(charge: Charge) -> str:
    return money(amount_of(charge), charge.currency)


def _for(charge: Charge) -> str:
    return f" for {charge.reference}" if charge.reference else ""


def _day(moment: datetime, zone: ZoneInfo) -> str:
    local = moment.astimezone(zone)
    return f"{local.day} {local:%B %Y}"
