from datetime import UTC, datetime

import pytest

from ledger.domain import ids
from ledger.domain.calls import give_up
from ledger.domain.events.charges import ChargeRequested
from ledger.domain.evolve import evolve_all
from ledger.domain.observe.adoption import ObservedPayment, adopt
from ledger.domain.payment import Payment
from ledger.domain.provider_states import OwnershipTag, PaymentReport
from ledger.domain.values import Terms

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("state", "phases"), [("authorized", ["canceled", "authorized"]), ("canceled", ["requested", "canceled"])]
)
def test_a_forgotten_attempt_that_may_still_pay_calls_off_the_one_that_waits(state, phases):
    first, second = (ids.charge_id("ldg_1", "order-1", attempt) for attempt in (1, 2))
    waiting = ChargeRequested(charge_id=first, reference="order-1", attempt=1, terms=Terms(amount=100, currency="ZAR"))
    payment = evolve_all(Payment("payment:order-1"), [waiting], NOW)
    observed = ObservedPayment(
        PaymentReport(state, 100, "ZAR", "pi_2", tag=OwnershipTag("ldg_1", second, "order-1", 2))
    )

    payment = evolve_all(payment, adopt(payment, observed, "ldg_1", NOW), NOW)
    payment = evolve_all(payment, give_up(payment, first, NOW), NOW)

    assert [charge.phase for charge in payment.charges] == phases
    assert adopt(payment, observed, "ldg_1", NOW) == []


@pytest.mark.parametrize("spare_comes_first", [True, False])
@pytest.mark.parametrize("state", ["requires_action", "processing", "authorized", "declined", "unrecognised"])
def test_a_cancelled_spare_does_not_hide_the_same_attempts_open_payment(state, spare_comes_first):
    tag = OwnershipTag("ldg_1", ids.charge_id("ldg_1", "order-1", 1), "order-1", 1)
    spare = ObservedPayment(PaymentReport("canceled", 100, "ZAR", "pi_spare", tag=tag))
    real = ObservedPayment(PaymentReport(state, 100, "ZAR", "pi_real", tag=tag))
    payment = Payment("payment:order-1")

    for observed in (spare, real) if spare_comes_first else (real, spare):
        payment = evolve_all(payment, adopt(payment, observed, "ldg_1", NOW), NOW)

    assert [charge.provider_payment_id for charge in payment.charges if not charge.is_dead] == ["pi_real"]
    assert adopt(payment, spare, "ldg_1", NOW) == adopt(payment, real, "ldg_1", NOW) == []
