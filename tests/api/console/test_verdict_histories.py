"""Whatever happened, each count and sum that people are told is the provider's own."""

import re
from collections import Counter
from decimal import Decimal
from zoneinfo import ZoneInfo

from api.console.verdict.findings import verdict_on
from api.console.verdict.position import grade, position_of, subject_of
from api.console.verdict.reply import reply_to
from ledger.domain.money import EXPONENTS
from ledger.payments.requests import NewRefund, Resolution
from projections.duplicates.alike import candidate_of
from projections.duplicates.twins import twins_among
from tests.simulation.history import History
from tests.simulation.rules import at_stripe
from tests.simulation.world import theme_of

SEEDS = [seed for seed in range(1600) if seed < 60 or theme_of(seed) == "other code"]
SUM = r"[^\d.]{1,5}([\d,]+(?:\.\d+)?)"
# Each sum, as the reply and the verdict give it.
PHRASES = {
    "refunded": (f"We refunded {SUM}", f"{SUM} has been refunded"),
    "disputed": (f"a dispute over {SUM}", f"{SUM} is in a dispute"),
    "lost": (f"Your bank returned {SUM}", f"gave the customer {SUM}"),
    "owed": (f"owe you {SUM}", f"{SUM} is (?:still )?owed back"),
}


def position_in(history, charge):
    payments = history.database.payments
    attempts = next(payment.charges for payment in payments.values() if charge in payment.charges)
    paid = [candidate_of(stream, c) for stream in payments for c in payments[stream].charges if c.amount_captured]
    subject = subject_of(charge, attempts)
    return position_of(subject, history.database.charges(), grade(subject.id, paid))


def at_the_provider(books, order):
    sums = Counter()
    for charge in order:
        paid = books.get("charge", charge.provider_charge_id)
        sums.update(count=1, taken=paid["amount_captured"])
        sums["price"] = paid["amount_captured"]
        sums["refunded"] += sum(r["amount"] for r in books.all("refund", paid["id"]) if r["status"] == "succeeded")
        for dispute in books.all("dispute", paid["id"]):
            moved = sum(
                entry["amount"] for entry in books.all("balance_transaction") if entry["source"] == dispute["id"]
            )
            sums["disputed" if dispute["status"] == "needs_response" else "lost"] -= moved
    sums["kept"] = sums["taken"] - sums["refunded"] - sums["disputed"] - sums["lost"]
    sums["owed"] = max(sums["kept"] - sums["price"], 0)
    return sums


def said(pattern, text, currency):
    found = re.search(pattern, text)
    return at_stripe(int(Decimal(found[1].replace(",", "")).scaleb(EXPONENTS[currency])), currency) if found else 0


def check_words(history, position, reached):
    verdict, currency = verdict_on(position), position.subject.currency
    reply, _, of_others = reply_to(position, ZoneInfo("UTC")).partition("We also see")
    books = at_the_provider(history.books, position.order)
    for name, (to_customer, to_agent) in PHRASES.items():
        assert said(to_customer, reply, currency) == said(to_agent, verdict.explanation, currency) == books[name], name
        reached[name] += bool(books[name])
    assert said(f"(?:You were charged(?: once:)?|We charged you) {SUM}", reply, currency) == books["price"]
    often = {0: None, 1: None, 2: "twice"}.get(books["count"], f"{books['count']} times")
    assert all((re.search(r"twice|\d+ times", text) or [None])[0] == often for text in (verdict.headline, reply))
    for other in position.others_in("paid"):
        theirs = at_the_provider(history.books, [other])
        assert theirs["price"] in [said(SUM, part, currency) for part in re.split("[:;]", of_others)[1:]]
        assert not theirs["refunded"] or "We refunded" in of_others
    failed = [
        r for c in position.order for r in history.books.all("refund", c.provider_charge_id) if r["status"] == "failed"
    ]
    if failed and not books["refunded"] and books["kept"] == books["taken"]:
        assert said(f"A refund of {SUM} did not", reply, currency) >= max(refund["amount"] for refund in failed)
        assert verdict.tone == "bad"
        reached["failed"] += 1


def check_none_is_missed(history, position):
    """The provider alone says which payments are one customer's, for one order and amount, within a day."""
    books = history.books

    def facts(charge):
        paid = books.get("charge", charge.provider_charge_id)
        return charge.reference, paid["customer"], paid["amount_captured"], paid["created"] // 86400

    for charge in history.database.charges():
        if charge.phase == "succeeded" and charge.reference and facts(charge) == facts(position.subject):
            is_flagged = position.doubt or not (charge.pays and position.subject.pays)
            assert charge in position.order or (charge in position.others and is_flagged)


def follow_the_button(history, charge_id, reached):
    def now():
        return position_in(history, next(charge for charge in history.database.charges() if charge.id == charge_id))

    def is_last_twin(charge):
        twins = twins_among((candidate_of("", c) for c in history.database.charges() if c.amount_captured), charge.id)
        return twins and not any(other.pays for other in history.database.charges() if other.id in twins)

    before = at_the_provider(history.books, now().order)
    for _ in range(before["count"]):
        if repayment := now().repayment:
            history.shop.press("refund", repayment.charge.id, NewRefund(amount=repayment.amount, reason="duplicate"))
            history.world.run()
            for review in (review for charge in now().order for review in charge.reviews if review.is_open):
                history.shop.press("resolve", review.id, Resolution(choice="send", reason="It is owed"), True)
                history.world.run()
            reached["part" if repayment.amount < before["price"] else "whole"] += 1
    after = at_the_provider(history.books, now().order)
    standing = [charge for charge in now().order if charge.pays]
    all_are_barred = all(charge.kept or charge.is_blocked_by_dispute or is_last_twin(charge) for charge in standing)
    if all_are_barred or any("refundFail" in (charge.terms.payment_method or "") for charge in standing):
        assert after["kept"] >= min(before["kept"], before["price"])
    else:
        assert after["kept"] == min(before["kept"], before["price"])


def test_the_verdict_agrees_with_the_providers_books_and_its_button_leaves_each_order_paid_once():
    reached = Counter()
    for seed in SEEDS:
        history = History(seed)
        history.play()
        charges = [charge for charge in history.database.charges() if not charge.merged_into]
        try:
            for position in (position_in(history, charge) for charge in charges):
                check_words(history, position, reached)
                if position.order:
                    check_none_is_missed(history, position)
            for charge in charges:
                follow_the_button(history, charge.id, reached)
        except AssertionError as error:
            error.add_note(f"Seed {seed}")
            raise

    assert set(+reached) == {*PHRASES, "failed", "part", "whole"}
