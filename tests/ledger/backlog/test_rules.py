from datetime import UTC, datetime, timedelta

from ledger.backlog.rules import drops, keep_one
from ledger.domain.events import charges, refunds
from ledger.domain.evolve import evolve_all
from ledger.domain.payment import Payment
from ledger.domain.reviews import ask_for_approval
from ledger.domain.values import UNEXPLAINED_DECLINE, Digests, Terms

NOW = datetime(2026, 12, 18, tzinfo=UTC)
PERIOD = NOW, NOW + timedelta(hours=1)


def given(name, *events, guard=None):
    terms = Terms(amount=4999, currency="ZAR")
    requested = charges.ChargeRequested(charge_id=name, reference=name, attempt=1, terms=terms, guard=guard)
    return evolve_all(Payment(name), [requested, *events], NOW)


def test_a_refund_that_waits_for_approval_is_dropped_with_its_review():
    asked = refunds.RefundRequested(charge_id="paid", refund_id="rfd", amount=100, currency="ZAR")
    paid = charges.ChargeSucceeded(charge_id="paid", amount=4999, currency="ZAR")
    payment = given("paid", paid, asked, ask_for_approval(asked, "agent-1", "Past the limit."))

    (drop,) = drops(payment, ["refunds"], *PERIOD, "A stolen key")

    charge = evolve_all(payment, drop.events, NOW).charge("paid")
    assert (drop.fate, charge.refund_status(charge.refund("rfd")), charge.amount_left) == ("canceled", "failed", 4999)


def test_a_declined_charge_of_the_guards_is_kept_only_while_another_card_is_being_tried():
    def kept_and_dropped(*events):
        payments = given("guarded", *events, guard=Digests()), given("job-1"), given("job-2")
        kept, dropped = keep_one([payment.charges[0] for payment in payments], *PERIOD, NOW)
        return kept.id, [charge.id for charge in dropped]

    started = charges.ChargeStarted(charge_id="guarded", provider_payment_id="pi_1", provider_key="create")
    declined = charges.ChargeDeclined(charge_id="guarded", failure=UNEXPLAINED_DECLINE)
    tried_again = charges.CallForwarded(charge_id="guarded", operation="confirm", provider_key="confirm", digest="card")

    assert kept_and_dropped(started, declined) == ("job-1", ["job-2"])
    assert kept_and_dropped(started, declined, tried_again) == ("guarded", ["job-1", "job-2"])
