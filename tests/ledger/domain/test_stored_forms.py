"""What a restored or an old database relies on. A failure here means that the code must change, never the value."""

import json
from pathlib import Path

import pytest

from ledger.domain import ids
from ledger.domain.events.base import EVENT_CLASSES, UnknownEvent, decode
from ledger.domain.events.refunds import RefundStarted
from ledger.domain.observe.disputes import exported_dispute_id
from ledger.providers.stripe import params
from ledger.providers.stripe.transport import Request
from tests.ledger.domain.given import CHARGE, LEDGER, given, paid, refund_requested, requested, started

# One example of each event, with every field. A new event or schema adds a line.
STORED = [json.loads(line) for line in Path(__file__).with_name("stored_events.jsonl").read_text().splitlines()]


def test_ids_are_derived_as_they_always_were():
    """Each is the start of `printf 'chg\\0ldg_1\\0order-1\\0%s' 1 | sha256sum`, with its own parts."""
    assert ids.charge_id("ldg_1", "order-1", 1) == "chg_ff65e2fb2feecfcea4f40454"
    assert ids.charge_id("ldg_1", "order-1", 2) == "chg_14c4833043e0abce1b75db12"
    assert ids.charge_id("ldg_1", "bestellung-ü", 1) == "chg_fab5dd96158f183671eaf37f"
    assert ids.imported_charge_id("ldg_1", "ch_1") == "chg_d583e388b83b94eea3678562"
    assert ids.referenced_refund_id("chg_1", "return-1", 1) == "rfd_ae1a3735772ed26a18dc70ae"
    assert ids.keyed_refund_id("chg_1", "press-1") == "rfd_e1dfb3a75fcfeba07013205f"
    assert ids.outside_refund_id("re_1") == "rfd_2081edfd4638635f8e2caac5"
    assert ids.review_id("chg_1", "late_success:accept") == "rev_70e3c242169f1b0c32fdc54b"
    assert exported_dispute_id(given(requested()).charge(CHARGE)) == "dsp_ce8e44658ee516c1ee0a15e8"


def test_provider_keys_and_stream_names_are_as_they_always_were():
    assert ids.provider_key("chg_1", "create") == "chg_1:create:1"
    assert ids.provider_key("chg_1", "confirm", renewals=2) == "chg_1:confirm:3"
    assert ids.payment_stream("order-1") == "payment:order-1"
    assert ids.unreferenced_stream("ch_1") == "unreferenced:ch_1"


def test_the_same_events_send_the_same_requests_under_the_same_keys():
    charge = given(requested(), started()).charge(CHARGE)
    sent = RefundStarted(charge_id=CHARGE, refund_id="rfd_1", provider_key="rfd_1:refund:1")
    refunding = given(*paid(), refund_requested(2500, reference="return-1"), sent).charge(CHARGE)

    assert params.create(charge, LEDGER) == Request(
        "POST",
        "/v1/payment_intents",
        {
            "amount": 10_000,
            "currency": "usd",
            "payment_method": "pm_1",
            "automatic_payment_methods": {"enabled": True, "allow_redirects": "always"},
            "metadata": {
                "onceledger_ledger": "ldg_1",
                "onceledger_charge": CHARGE,
                "onceledger_reference": "order-1",
                "onceledger_attempt": "1",
                "onceledger_customer": "c-1",
            },
        },
        f"{CHARGE}:create:1",
    )
    assert params.confirm(charge) == Request(
        "POST",
        "/v1/payment_intents/pi_1/confirm",
        {"off_session": True, "expand": ["latest_charge"]},
        f"{CHARGE}:confirm:1",
    )
    assert params.refund(refunding, refunding.refund("rfd_1"), LEDGER) == Request(
        "POST",
        "/v1/refunds",
        {
            "payment_intent": "pi_1",
            "amount": 2500,
            "metadata": {
                "onceledger_ledger": "ldg_1",
                "onceledger_refund": "rfd_1",
                "onceledger_reference": "return-1",
            },
        },
        "rfd_1:refund:1",
    )


def test_every_event_has_a_stored_example_and_none_has_lost_its_name():
    assert {(stored["type"], stored["schema"]) for stored in STORED} == EVENT_CLASSES.keys()


def without_new_fields(again, stored):
    if isinstance(again, dict) and isinstance(stored, dict):
        return {name: without_new_fields(again.get(name), value) for name, value in stored.items()}
    return again


def test_every_stored_event_is_still_read_with_nothing_lost():
    for stored in STORED:
        again = json.loads(decode(stored["type"], stored["schema"], json.dumps(stored["data"])).encode())
        assert without_new_fields(again, stored["data"]) == stored["data"], stored["type"]


@pytest.mark.parametrize(("name", "schema"), [("ChargeTeleported", 1), ("ChargeRequested", 99)])
def test_an_event_from_a_later_release_is_never_skipped(name, schema):
    with pytest.raises(UnknownEvent, match=name):
        decode(name, schema, "{}")
