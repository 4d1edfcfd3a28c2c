"""Months of trade by other code, with the untidy histories that a real account has, for rehearsing a month's end."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from random import Random
from typing import NamedTuple

from ledger.providers.stripe.sandbox import intents
from ledger.providers.stripe.sandbox.books import Books, SandboxError
from ledger.providers.stripe.sandbox.happenings import Happening, play
from ledger.providers.stripe.transport import Json

_DAY = 24 * 3600


class Story(NamedTuple):
    """Each later happening comes with the percentage of the payment that it moves, if it takes an amount."""

    weight: int
    card: str = "visa"
    is_hold: bool = False
    later: Sequence[tuple[Happening, int]] = ()


STORIES = (
    Story(24),
    Story(2, "chargeDeclined"),
    Story(3, later=[("refund_in_dashboard", 100)]),
    Story(2, later=[("refund_in_dashboard", 40), ("refund_in_dashboard", 20)]),
    Story(1, later=[("refund_in_dashboard", 100), ("fail_refund", 0), ("refund_in_dashboard", 50)]),
    Story(1, "pendingRefund", later=[("refund_in_dashboard", 30), ("settle_refund", 0)]),
    Story(1, "pendingRefund", later=[("refund_in_dashboard", 30), ("fail_refund", 0)]),
    Story(1, later=[("open_chargeback", 0), ("win_dispute", 0)]),
    Story(1, later=[("open_inquiry", 0), ("escalate_inquiry", 0), ("adjust_dispute", 1), ("lose_dispute", 0)]),
    Story(1, later=[("open_chargeback", 0), ("adjust_dispute", 1), ("win_dispute", 0)]),
    Story(1, later=[("refund_in_dashboard", 30), ("open_chargeback", 0), ("win_part_of_dispute", 30)]),
    Story(1, is_hold=True, later=[("capture_in_dashboard", 80)]),
    Story(1, is_hold=True, later=[("capture_and_keep_hold", 60), ("capture_in_dashboard", 40)]),
    Story(1, is_hold=True, later=[("capture_and_refund_rest", 60), ("refund_in_dashboard", 60)]),
    Story(1, is_hold=True, later=[("expire_hold", 0)]),
    Story(2, "bankDebit", later=[("finish_processing", 0)]),
    Story(1, "bankDebit", later=[("finish_processing", 0), ("reverse_payment", 0)]),
    Story(1, "bankDebitFails", later=[("finish_processing", 0)]),
    Story(1, "bankDebitReturned", later=[("finish_processing", 0)]),
)
# Stripe's type, its reporting category and the amount.
_EACH_MONTH = (
    ("stripe_fee", "fee", -500),
    ("adjustment", "network_cost", -100),
    ("reserve_hold", "risk_reserved_funds", -2000),
    ("reserve_release", "risk_reserved_funds", 1500),
    ("payout_failure", "payout_reversal", 1000),
)


class TradeStep(NamedTuple):
    at: float
    take: Callable[[Books], object]


def script(
    rng: Random, start: float, end: float, payments: int, currency: str, prefix: str, choices: Sequence[Story] = STORIES
) -> list[TradeStep]:
    """Oldest first. A story that `end` cuts short stays open. Each order's reference begins with `prefix`."""
    steps: list[TradeStep] = []
    stories = rng.choices(choices, [story.weight for story in choices], k=payments)
    for number, (at, story) in enumerate(zip(sorted(rng.uniform(start, end) for _ in stories), stories, strict=True)):
        steps += _story(rng, at, story, currency, f"{prefix}{number + 1}")
    for day in range(6, int((end - start) / _DAY), 7):
        steps.append(TradeStep(start + day * _DAY, _pay_out))
    for day in range(0, int((end - start) / _DAY), 30):
        for kind, category, amount in _EACH_MONTH:
            entry = partial(_book, kind, category, amount, currency.lower())
            steps.append(TradeStep(start + (day + rng.uniform(7, 30)) * _DAY, entry))
    return sorted((step for step in steps if step.at < end), key=lambda step: step.at)


def take_steps(books: Books, steps: Sequence[TradeStep]) -> None:
    """Each at its own time. What they leave open goes on as its card says."""
    clock = books.clock
    try:
        for step in steps:
            books.clock = partial(float, step.at)
            step.take(books)
    finally:
        books.clock = clock


def _story(rng: Random, at: float, story: Story, currency: str, reference: str) -> Iterator[TradeStep]:
    amount, made = 20_000 * rng.randint(1, 9), Json()
    params = {
        "amount": amount,
        "currency": currency,
        "payment_method": f"pm_card_{story.card}{'_converted' * (rng.random() < 0.2)}_{reference}",
        "capture_method": "manual" if story.is_hold else "automatic",
        "metadata": {"order_id": reference},
    }

    def pay(books: Books) -> None:
        made.update(intents.create(books, params))
        with suppress(SandboxError):  # a decline
            intents.confirm(books, made, {})

    def go_on(happening: Happening, percent: int, books: Books) -> None:
        play(books, happening, made["id"], amount * percent // 100 or None)

    yield TradeStep(at, pay)
    for happening, percent in story.later:
        at += _DAY * rng.uniform(0.01, 6 if story.is_hold else 20)
        yield TradeStep(at, partial(go_on, happening, percent))


def _pay_out(books: Books) -> None:
    for currency, held in books.balance().items():
        if amount := max(held, 0) // 200 * 100:
            books.pay_out(amount, currency)


def _book(kind: str, category: str, amount: int, currency: str, books: Books) -> None:
    books.move_money(kind, {"id": None, "currency": currency}, amount, category=category)
