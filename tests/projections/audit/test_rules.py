"""Logs with a sound chain, judged by what their events say."""

import pytest

from benchmarks.shop_year import LEDGER_ID
from ledger.domain.events import charges
from ledger.domain.events import refunds as refund_events
from ledger.domain.ids import charge_id
from ledger.domain.values import Failure, Terms
from projections.audit import export
from projections.audit.verify import verify_file
from tests.projections.audit.logs import OPENED, as_file, log_of, rechained

STREAM = "payment:order-1"
FIRST = charge_id(LEDGER_ID, "order-1", 1)
TERMS = Terms(amount=100, currency="ZAR")


def requested(attempt=1, reference="order-1", terms=TERMS, **fields):
    named = {"charge_id": charge_id(LEDGER_ID, reference, attempt)} | fields
    return charges.ChargeRequested(**named, reference=reference, attempt=attempt, terms=terms)


def refund(amount, name="rfd_1", currency="ZAR"):
    return refund_events.RefundRequested(charge_id=FIRST, refund_id=name, amount=amount, currency=currency)


def capture(amount):
    return charges.CaptureRequested(charge_id=FIRST, amount=amount, provider_key="key")


STARTED = charges.ChargeStarted(charge_id=FIRST, provider_payment_id="pi_1", provider_key="key")
SUCCEEDED = charges.ChargeSucceeded(charge_id=FIRST, amount=100, currency="ZAR")
FAILED = charges.ChargeFailed(charge_id=FIRST, failure=Failure(code="declined", message="No."))
CANCELED = charges.ChargeCanceled(charge_id=FIRST, reason="expired")
REFUND_STARTED = refund_events.RefundStarted(charge_id=FIRST, refund_id="rfd_1", provider_key="key")
OUTSIDE = {"charge_id": FIRST, "refund_id": "rfd_9", "provider_refund_id": "re_9", "amount": 100, "currency": "ZAR"}
HELD = [requested(), STARTED, charges.ChargeAuthorized(charge_id=FIRST)]
PAID = [requested(), STARTED, SUCCEEDED]

BROKEN = {
    "second charge was requested": [requested(), requested(2)],
    f"while {FIRST} was live": [*PAID, refund(100), requested(2)],
    "opened a second time": [requested(), FAILED, requested()],
    "outside its reference's stream": [requested(reference="order-2")],
    "id is not the one": [requested(charge_id="chg_chosen")],
    "not positive": [requested(terms=Terms(amount=0, currency="ZAR"))],
    "second payment at the provider": [requested(), STARTED, STARTED],
    "no ChargeStarted": [requested(), SUCCEEDED],
    "booked twice": [*PAID, SUCCEEDED],
    "free its reference": [*PAID, FAILED],
    "capture of 101": [*HELD, capture(101)],
    "capture of 100": [requested(), STARTED, capture(100)],
    "when 40 of": [*PAID, refund(60), refund(41, "rfd_2")],
    "when 0 of": [*HELD, refund(1)],
    "refund in USD": [*PAID, refund(1, currency="USD")],
    "requested twice": [*PAID, refund(1), refund(1)],
    "sent a second time": [*PAID, refund(1), REFUND_STARTED, REFUND_STARTED],
    "does not fit its stream": [SUCCEEDED],
}

LAWFUL = {
    "a new attempt after a failure": [requested(), FAILED, requested(2)],
    "refunds up to the total": [*PAID, refund(60), refund(40, "rfd_2")],
    "a capture of the whole hold": [*HELD, capture(100), SUCCEEDED],
    "other code charges a paid order": [
        *PAID,
        charges.ChargeImported(charge_id="chg_theirs", reference="order-1", terms=TERMS, source="provider"),
    ],
    "a success after we gave up and tried again": [requested(), STARTED, CANCELED, requested(2), SUCCEEDED],
    "a capture of another amount": [requested(), STARTED, SUCCEEDED.model_copy(update={"amount": 250})],
    "an outside refund past the total": [
        *PAID,
        refund(100),
        refund_events.RefundFound(**OUTSIDE),
        refund_events.ChargeRefunded(**OUTSIDE),
    ],
}


def payment_log(events):
    return log_of(OPENED, *((STREAM, event) for event in events))


async def fault_in(log):
    return (await verify_file(as_file(log))).fault


@pytest.fixture(autouse=True, params=[1, 100], ids=["one by one", "together"])
def _batches(request, monkeypatch):
    monkeypatch.setattr(export, "BATCH", request.param)


@pytest.mark.parametrize("cause", BROKEN)
async def test_a_decision_against_a_rule_is_a_fault_at_its_position(cause):
    log = payment_log(BROKEN[cause])
    fault = await fault_in(log)

    assert (fault.check, fault.position) == ("rules", len(log))
    assert cause in fault.detail


@pytest.mark.parametrize("story", LAWFUL)
async def test_what_the_provider_did_is_no_fault(story):
    assert await fault_in(payment_log(LAWFUL[story])) is None


@pytest.mark.parametrize("version", [1, 2, 4])
async def test_a_stream_may_neither_skip_nor_repeat_a_version(version):
    *earlier, last = payment_log(PAID)

    assert "due version 3" in (await fault_in(rechained([*earlier, last._replace(version=version)]))).detail


async def test_a_key_may_cover_one_command_s_events_and_no_later_one():
    command = [OPENED, (STREAM, requested(), "press-1"), (STREAM, CANCELED, "press-1")]
    other = ("payment:order-2", requested(reference="order-2"))

    assert await fault_in(log_of(*command)) is None
    assert (await fault_in(log_of(*command, other, (STREAM, requested(2), "press-1")))).position == 5


async def test_a_log_is_opened_first_and_once_and_keeps_payments_in_their_streams():
    assert (await fault_in(log_of((STREAM, requested())))).position == 1
    assert (await fault_in(log_of(OPENED, OPENED))).position == 2
    assert (await fault_in(log_of(OPENED, ("operations:ledger", requested())))).position == 2
