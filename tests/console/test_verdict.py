from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from api.console.verdict import Case, judge, subject_of
from ledger.domain.payment import Charge, Dismissal, Dispute, Refund
from ledger.domain.values import Card, Failure, Terms
from projections.duplicates.alike import candidate_of
from projections.duplicates.rules import find_groups

NOW = datetime(2026, 12, 18, 23, 0, tzinfo=UTC)
DECLINED = {"phase": "failed", "failure": Failure(code="card_declined", message="Declined.")}
DISPUTED = {"disputes": (Dispute("dp_1", 1999, "lost", None, True, False),)}


def charge(name, reference="order-1", minutes=0, phase="succeeded", amount=1999, **fields):
    terms = Terms(amount=amount, currency="USD", customer="c-1")
    usual = {"amount_captured": amount if phase == "succeeded" else 0, "card": Card(last4="4242")}
    return Charge(name, reference, 1, terms, "USD", NOW + timedelta(minutes=minutes), phase, **usual | fields)


def refunded(phase="succeeded", amount=1999, **fields):
    return {"refunds": (Refund("rfd_1", amount, NOW, phase, **fields),)}


def verdict(first, *others):
    candidates = [candidate_of("", c)._replace(left=c.amount_left, made_by=None) for c in (first, *others)]
    groups = [g for g in find_groups(candidates, 600) if first.id in (c.id for c in (g.keep, *g.duplicates))]
    return judge(Case(first, others, groups, ZoneInfo("Africa/Johannesburg")))


@pytest.mark.parametrize(
    ("headline", "charges"),
    [
        ("Charged once", [charge("a")]),
        ("Charged once", [charge("a", **refunded("failed"))]),
        ("Charged once", [charge("a"), charge("b", phase="canceled", card=None)]),
        ("Charged once, plus a hold that will drop off", [charge("a"), charge("b", **DECLINED)]),
        ("Charged once, plus a hold that will drop off", [charge("a"), charge("b", phase="canceled")]),
        ("Charged once, plus a hold that will drop off", [charge("a"), charge("b", "order-2", phase="authorized")]),
        ("Two separate orders", [charge("a"), charge("b", "order-2", 1)]),
        ("Two separate orders", [charge("a"), charge("b", "order-2", 3000)]),
        ("Two separate orders", [charge("a"), charge("b", "order-2", 1, **refunded())]),
        ("Two separate payments", [charge("a", None), charge("b", None, 3000)]),
        ("Two separate payments", [charge("a"), charge("b", minutes=1, dismissal=Dismissal("dup_1", "Two"))]),
        ("A real duplicate: charged twice", [charge("a"), charge("b", minutes=7000)]),
        ("A real duplicate: charged twice", [charge("a"), charge("b", minutes=1, **refunded("failed"))]),
        ("A real duplicate: charged 3 times", [charge("a"), charge("b", minutes=1), charge("c", minutes=2)]),
        ("Very likely a duplicate: charged twice", [charge("a"), charge("b", None, 1)]),
        ("Possibly a duplicate: check the order", [charge("a"), charge("b", minutes=1, amount=500)]),
        ("Already refunded", [charge("a", **refunded())]),
        ("Refund under way", [charge("a", **refunded("started"))]),
        ("Charged twice: already refunded", [charge("a"), charge("b", minutes=1, **refunded())]),
        ("Charged twice: already refunded", [charge("a", **refunded()), charge("b", minutes=1)]),
        (
            "Charged twice: refund under way",
            [charge("a"), charge("b", "x", 1, **refunded("started", reason="duplicate"))],
        ),
        ("Still being checked: do not retry", [charge("a", phase="started", unanswered_calls=1)]),
        (
            "Charged once, and another is still being checked: do not retry",
            [charge("a"), charge("b", "order-2", phase="authorized"), charge("c", "order-3", phase="started")],
        ),
        ("Waiting for the customer", [charge("a", phase="requires_action")]),
        ("Not charged: only a hold", [charge("a", phase="authorized")]),
        ("Not charged", [charge("a", **DECLINED), charge("b", "order-2")]),
        ("Disputed: do not refund", [charge("a", **DISPUTED)]),
        ("Charged twice: the bank has taken one back", [charge("a"), charge("b", minutes=1, **DISPUTED)]),
        ("Two separate orders", [charge("a"), charge("b", "order-2", 3000, **refunded(reason="duplicate"))]),
    ],
)
def test_the_verdict_names_what_happened(headline, charges):
    assert verdict(*charges).headline == headline


def test_a_reply_gives_the_day_in_the_ledgers_zone_and_the_number_that_traces_a_refund():
    reply = verdict(charge("a", **refunded(amount=500, bank_reference="7400123"))).reply

    assert "charged once: $19.99 for order-1 on 19 December 2026, on the card ending in 4242" in reply
    assert "We refunded $5.00" in reply
    assert "7400123" in reply


def test_three_charges_are_not_called_settled_while_one_extra_still_stands():
    charges = charge("a"), charge("b", minutes=1), charge("c", minutes=2, **refunded(reason="duplicate"))

    assert verdict(*charges).headline == "A real duplicate: charged twice"
    assert "refund nothing more" not in verdict(*reversed(charges)).explanation


def test_a_dead_attempt_is_judged_by_the_one_that_took_its_place():
    declined, paid = charge("a", **DECLINED), charge("b")

    assert subject_of(declined, [declined, paid]) == paid
    assert subject_of(declined, [declined, declined._replace(id="c")]) == declined
