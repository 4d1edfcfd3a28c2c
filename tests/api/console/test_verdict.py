from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from api.console.verdict.findings import verdict_on
from api.console.verdict.position import grade, position_of, subject_of
from api.console.verdict.reply import reply_to
from ledger.domain.payment import Charge, Dismissal, Dispute, Refund, Refunds, Review
from ledger.domain.values import Card, Failure, Terms
from projections.duplicates.alike import candidate_of

NOW = datetime(2026, 12, 18, 23, 0, tzinfo=UTC)
DECLINED = {"phase": "failed", "failure": Failure(code="card_declined", message="Declined.")}
DISMISSED = {"dismissal": Dismissal("dup_1", "Two")}
IN_REVIEW = {"reviews": (Review("rev_1", "refund_untraced", "rfd_0", "", ("mark_failed",), NOW),)}
HOLD = {"phase": "authorized", "capture": False}


def charge(name, reference="order-1", minutes=0, phase="succeeded", amount=49900, attempt=None, **fields):
    terms = {"customer": "c-1"} | {key: fields.pop(key) for key in ("customer", "payer", "capture") if key in fields}
    usual = {"amount_captured": amount if phase == "succeeded" else 0, "card": Card(last4="4242", fingerprint="f")}
    made = NOW + timedelta(minutes=minutes)
    return Charge(name, reference, attempt, Terms(amount=amount, currency="USD", **terms), "USD", made, phase)._replace(
        **usual | fields
    )


def refund(phase="succeeded", amount=49900, **fields):
    return Refund("", amount, NOW, phase, **{"provider_key": "key"} | fields)


def refunds(*made):
    later = (NOW + timedelta(seconds=number) for number in range(len(made)))
    return {"refunds": Refunds(one._replace(id=f"rfd_{n}", created_at=next(later)) for n, one in enumerate(made))}


def refunded(*arguments, **fields):
    return refunds(refund(*arguments, **fields))


def disputed(status, part=None):
    withdrawn = status in ("needs_response", "lost") or bool(part)
    return {"disputes": (Dispute("dp_1", 49900, status, None, withdrawn, not withdrawn, part),)}


def told(first, *others):
    charges = others if first in others else (first, *others)
    subject = subject_of(first, [one for one in charges if one.reference == first.reference])
    candidates = [candidate_of("", one) for one in charges if one.amount_captured]
    position = position_of(subject, charges, grade(subject.id, candidates))
    repayment = position.repayment and (position.repayment.charge.id, position.repayment.amount)
    reply = reply_to(position, ZoneInfo("Africa/Johannesburg"))
    return SimpleNamespace(**verdict_on(position)._asdict(), reply=reply, repayment=repayment)


A, B, C = charge("a"), charge("b", minutes=1), charge("c", minutes=2)


@pytest.mark.parametrize(
    ("headline", "charges"),
    [
        ("Charged once", [A]),
        ("Charged once", [A, charge("b", phase="canceled", card=None)]),
        ("Charged once", [A, charge("b", phase="canceled", voucher=True, provider_charge_id="py_1")]),
        ("Charged once", [A, charge("b", phase="canceled", merged_into="a")]),
        ("Charged once", [charge("a", **refunded("failed", provider_key=None))]),
        ("Charged once", [charge("a", **refunds(refund("failed", 500), refund("succeeded", 500)))]),
        ("Charged once, plus a hold that will drop off", [A, charge("b", **DECLINED)]),
        ("Charged once, plus a hold that will drop off", [charge("b", **DECLINED), A]),
        ("Charged once, plus a hold that will drop off", [A, charge("b", phase="canceled")]),
        ("Charged once, plus a hold that will drop off", [A, charge("b", "order-2", **HOLD)]),
        ("Two separate orders", [A, charge("b", "order-2", 1)]),
        ("Two separate orders", [A, charge("b", "order-2", 3000)]),
        ("Two separate orders", [A, charge("b", "order-2", 1, **refunded())]),
        ("Two separate orders", [A, charge("b", "order-2", 3000, **refunded(reason="duplicate"))]),
        ("Two separate orders", [charge("a", payer="p"), charge("b", "order-2", 3000, customer="guest-2", payer="p")]),
        ("Two separate payments", [charge("a", None), charge("b", None, 3000)]),
        ("Two separate payments", [A, charge("b", minutes=1, **DISMISSED)]),
        (
            "Several separate payments; others of theirs look like duplicates",
            [charge("x", "order-0", -3000), A, B],
        ),
        ("A real duplicate: charged twice", [A, charge("b", minutes=7000)]),
        ("A real duplicate: charged 3 times", [A, B, C]),
        ("Very likely a duplicate: charged twice", [A, charge("b", None, 1)]),
        ("Very likely a duplicate: charged 3 times", [B, A, charge("c", None, 2)]),
        ("Possibly a duplicate: check the order", [A, charge("b", minutes=1, amount=500)]),
        ("Already refunded", [charge("a", **refunded())]),
        ("Refund under way", [charge("a", **refunded("started"))]),
        ("Charged twice: already refunded", [A, B._replace(**refunded())]),
        ("Charged twice: already refunded", [A._replace(**refunded()), B]),
        (
            "Charged twice: already refunded",
            [A._replace(**refunded()), B._replace(**refunded("failed", reason="duplicate"))],
        ),
        ("Charged twice: refund under way", [A, charge("b", "x", 1, **refunded("started", reason="duplicate"))]),
        ("Charged twice: the bank has taken money back", [A, B._replace(**disputed("lost"))]),
        ("Still being checked: do not retry", [charge("a", phase="started", attempt=1, unanswered_calls=1)]),
        ("Charged once, and another is still being checked: do not retry", [charge("b", phase="processing"), A]),
        ("Waiting for the customer", [charge("a", phase="requires_action")]),
        ("Not charged: only a hold", [charge("a", **HOLD)]),
        ("Not charged", [charge("a", **DECLINED), charge("b", "order-2")]),
        ("Disputed: do not refund", [charge("a", **disputed("needs_response"))]),
    ],
)
def test_the_verdict_names_what_happened(headline, charges):
    assert told(*charges).headline == headline


@pytest.mark.parametrize(
    ("charges", "headline", "said", "never", "repayment"),
    [
        (
            [A._replace(**refunded("failed", 5000))],
            "Charged once; a refund failed",
            "$50.00 did not go",
            "refunded",
            None,
        ),
        (
            [B, A._replace(**refunded(amount=20000))],
            "charged twice",
            "still owe you $299.00",
            "owe you $499",
            ("b", 29900),
        ),
        (
            [A, B._replace(**refunded("failed"))],
            "twice; a refund failed",
            "We owe you $499.00",
            "refunding",
            ("b", 49900),
        ),
        (
            [A, B._replace(**refunded()), C._replace(**refunded())],
            "3 times: already",
            "refunded $998.00",
            "twice",
            None,
        ),
        (
            [C._replace(**refunded()), A, B],
            "duplicate: charged 3 times",
            "still owe you $499.00",
            "twice",
            ("b", 49900),
        ),
        ([A._replace(**refunded()), B._replace(**refunded())], "twice: already", "refunded $998.00", "owe", None),
        (
            [B, A._replace(**refunded(amount=20000, reason="duplicate"))],
            "twice",
            "owe you $299",
            "$499.00.",
            ("a", 29900),
        ),
        ([A, B._replace(kept=1)], "charged twice", "We owe you $499.00", "refunding", ("a", 49900)),
        ([A._replace(**disputed("needs_response")), B], "twice: the bank", "dispute over $499.00", "owe", None),
        ([A._replace(**disputed("lost"))], "Taken back", "returned $499.00 to you", "handling", None),
        ([A._replace(**disputed("won", 10000))], "dispute was lost", "returned $100.00 to you", "stands", None),
        ([A._replace(**disputed("won"))], "Charged once", "the payment stands", "returned", None),
        ([A._replace(**disputed("warning_needs_response"))], "asking about it", "has asked us", "handling", None),
        ([A._replace(**disputed("lost"), **refunded())], "Taken back", "We refunded $499.00", "cannot", None),
        ([A._replace(amount_reversed=49900)], "Taken back", "took $499.00 back", "refunded", None),
        (
            [A, charge("b", amount=9000, minutes=1, **refunded(amount=9000))],
            "separate",
            "refunded $90.00",
            "twice",
            None,
        ),
        ([A, B._replace(**DISMISSED, **refunded(reason="duplicate"))], "separate", "refunded $499.00", "twice", None),
        ([A, charge("b", "stay-1", amount=100000, **HOLD)], "plus a hold", "hold of $1,000.00", "second line", None),
        ([A._replace(amount_captured=40000)], "Charged once", "rest of the $499.00 hold", "owe", None),
        (
            [A, charge("b", "order-2", 30), charge("c", "order-3", 60, phase="started")],
            "Two separate orders, and another is still being checked: do not retry",
            *("do not pay again", "once", None),
        ),
        (
            [A._replace(**refunds(refund(amount=15000), refund("accepted", 2000)))],
            *("Charged once", "We are refunding a further $20.00", "$170", None),
        ),
        ([A._replace(**refunded("started"), **IN_REVIEW)], "being checked", "checking whether", "are refunding", None),
        ([charge("a", phase="requires_action", voucher=True)], "Waiting", "pay the voucher", "bank", None),
        ([charge("a", phase="canceled", cancel_reason="superseded", card=None)], "Not", "no money", "pending", None),
    ],
)
def test_the_reply_and_the_button_follow_every_fact(charges, headline, said, never, repayment):
    verdict = told(*charges)

    assert headline in verdict.headline
    assert said in verdict.reply
    assert never not in verdict.reply
    assert verdict.repayment == repayment
    assert not ("failed" in verdict.headline and verdict.tone == "good")


def test_a_reply_gives_the_day_in_the_ledgers_zone_and_the_number_that_traces_a_refund():
    reply = told(charge("a", **refunded(amount=500, bank_reference="7400123"))).reply

    assert "charged once: $499.00 for order-1 on 19 December 2026, on the card ending in 4242" in reply
    assert "We refunded $5.00" in reply
    assert "trace it with this reference: 7400123" in reply
    two = refunds(refund(amount=500, bank_reference="7400123"), refund(amount=600))
    assert "trace 1 of the refunds by reference: 7400123" in told(charge("a", **two)).reply


def test_a_reply_tells_nothing_of_other_peoples_orders():
    stranger = charge(
        "b", amount=7700, minutes=9000, customer="c-2", card=Card(fingerprint="g"), **refunded(amount=7700)
    )
    colleagues = [charge(name, f"order-{name}", 3000, customer=name) for name in "xy"]

    assert "$77" not in told(A, stranger).reply
    assert told(A, *colleagues).headline == "Charged once"
    assert "order-x" not in told(A, colleagues[0]).reply
    assert "separate order: $499.00 on 21 December" in told(A, colleagues[0]).reply


def given_up(phase="succeeded", **fields):
    return refunded(phase, reason="duplicate", **fields)


@pytest.mark.parametrize("kept_charge_id", ["z", None])
def test_each_of_a_cleaned_up_retry_loop_tells_the_same_count(kept_charge_id):
    extras = [charge(name, name, n, **given_up(kept_charge_id=kept_charge_id)) for n, name in enumerate("wxy")]
    loop = [*extras, charge("z", "z", 5)]

    for one in loop:
        verdict = told(one, *loop)
        assert verdict.headline == "Charged 4 times: already refunded"
        assert "We refunded $1,497.00" in verdict.reply
        assert "also see" not in verdict.reply


def test_a_look_alike_whose_refund_failed_is_still_owed_unless_it_was_never_sent_or_is_dismissed():
    extra = charge("b", "order-2", 1, **given_up("failed"))

    for verdict in (told(A, extra), told(extra, A)):
        assert verdict.headline == "Very likely a duplicate: charged twice; a refund failed"
        assert verdict.repayment == ("b", 49900)
    assert told(A, extra._replace(**given_up("failed", provider_key=None))).repayment is None
    assert told(A, extra._replace(**DISMISSED)).repayment is None


def test_a_refunded_look_alike_tells_of_the_kept_charges_other_duplicate():
    verdict = told(charge("x", "order-2", 3, **given_up(kept_charge_id="a")), A, B)

    assert verdict.headline == "Very likely a duplicate: charged 3 times"
    assert verdict.repayment == ("b", 49900)


@pytest.mark.parametrize(
    "others",
    [
        [charge("b", "order-2", 1, **given_up()), charge("c", "order-2", 2)],
        [charge("b", minutes=43200, **given_up()), charge("c", minutes=43201), charge("d", minutes=86400)],
        [charge("b", minutes=60, customer="c-2", card=Card(fingerprint="g"), **given_up())],
    ],
    ids=["another order's", "another month's", "another shop's"],
)
def test_the_refund_of_some_other_duplicate_is_not_told_as_this_orders(others):
    verdict = told(A, *others)

    assert "twice" not in verdict.headline + verdict.reply
    assert verdict.reply.startswith("You were charged")


def test_a_reply_tells_nothing_of_an_adopted_payment_that_has_only_the_orders_number():
    ours = A._replace(attempt=1, terms=A.terms.model_copy(update={"payment_method": "pm_1"}))
    stranger = charge("b", amount=7700, minutes=60, customer=None, card=Card(fingerprint="g"), adopted=True)

    assert "$77" not in told(ours, stranger).reply
    assert "$499" not in told(stranger, ours).reply


def test_a_customer_who_was_paid_twice_is_pointed_out_to_the_agent():
    assert "back $499.00 more than they paid" in told(A._replace(**disputed("lost"), **refunded())).explanation
