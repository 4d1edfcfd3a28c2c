"""A payment that turns up at the provider while a charge of ours waits under the same reference."""

from dataclasses import replace

import pytest

from ledger.domain.calls import give_up
from ledger.domain.commands import RequestCharge
from ledger.domain.decide import decide
from ledger.domain.events import charges, refunds
from ledger.domain.observe.adoption import ObservedPayment, adopt
from ledger.domain.observe.charges import observe_payment
from ledger.domain.observe.guarded import observe_session, recover_payable
from ledger.domain.observe.refunds import observe_refunds
from ledger.domain.provider_states import OwnershipTag, SessionReport
from ledger.domain.refusals import Refusal
from ledger.providers.stripe.reading import read_intent
from tests.ledger.domain.given import (
    CHARGE,
    LEDGER,
    NOW,
    REFERENCE,
    given,
    imported,
    names,
    payment_report,
    refund_report,
    requested,
    started,
    terms,
    then,
)


def forgotten(state="succeeded", customer="c-1", **more):
    more = {"amount_captured": more.get("amount", 10_000), "charge_id": "ch_1", "payment_method": "pm_1"} | more
    return payment_report(state, tag=OwnershipTag(LEDGER, CHARGE, REFERENCE, 1, customer), **more)


def seen(payment, report, **observed):
    return then(payment, adopt(payment, ObservedPayment(report, **observed), LEDGER, NOW))


@pytest.mark.parametrize(
    ("action", "phase"),
    [
        ("use_stripe_sdk", "failed"),
        ("alipay_handle_redirect", "failed"),
        ("boleto_display_details", "requires_action"),
        ("display_bank_transfer_instructions", "requires_action"),
        ("verify_with_microdeposits", "requires_action"),
    ],
)
def test_other_codes_voucher_holds_its_order_until_only_a_challenge_is_left(action, phase):
    def awaiting(action):
        intent = {"id": "pi_1", "amount": 10_000, "currency": "usd", "status": "requires_action"}
        return read_intent(intent | {"next_action": {"type": action}})

    payment = seen(given(), awaiting("oxxo_display_details"), reference=REFERENCE)

    assert [charge.phase for charge in seen(payment, awaiting(action)).charges] == [phase]


def after_its_turn(payment):
    return then(payment, give_up(payment, CHARGE, NOW))


def test_a_forgotten_payment_on_the_same_terms_is_the_waiting_charges():
    assert [(charge.id, charge.status) for charge in seen(given(requested()), forgotten()).charges] == [
        (CHARGE, "succeeded")
    ]


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"customer": "c-2"}, "superseded"),
        ({"amount": 500}, "superseded"),
        ({"provider_customer": "cus_2"}, "already_paid"),
        ({"payment_method": "pm_2"}, "already_paid"),
        ({"state": "authorized", "captures_later": True}, "superseded"),
    ],
)
def test_a_forgotten_payment_on_other_terms_is_a_charge_of_its_own(other, reason):
    ours, found = after_its_turn(seen(given(requested()), forgotten(**other))).charges

    assert (ours.status, ours.cancel_reason, ours.provider_payment_id) == ("canceled", reason, None)
    assert (found.provider_payment_id, found.is_dead) == ("pi_1", False)


def test_a_forgotten_payment_of_the_guards_holds_its_order_though_it_was_refunded():
    report = forgotten()._replace(tag=OwnershipTag(LEDGER, CHARGE, REFERENCE, 1, guard="create_1"))
    payment = seen(given(requested()), report)
    refund = refund_report("succeeded", 10_000)
    payment = then(payment, observe_refunds(payment, payment.charges[1].id, [refund], LEDGER, NOW))

    ours, found = after_its_turn(payment).charges

    assert (found.is_returned, ours.status, ours.cancel_reason) == (True, "canceled", "superseded")


@pytest.mark.parametrize(("customer", "status"), [("c-1", "succeeded"), ("c-2", "canceled")])
def test_a_forgotten_payment_that_was_imported_and_refunded_is_not_charged_again(customer, status):
    report = forgotten(customer=customer)
    payment = seen(given(requested()), report._replace(tag=None), source="export", reference=REFERENCE)
    refund = refund_report("succeeded", 10_000)
    payment = then(payment, observe_refunds(payment, payment.charges[1].id, [refund], LEDGER, NOW))

    payment = after_its_turn(seen(payment, report))

    (paid,) = (charge for charge in payment.charges if not charge.is_dead)
    assert (payment.charge(CHARGE).status, paid.provider_payment_id, paid.is_imported) == (status, "pi_1", False)


def test_a_forgotten_payment_that_was_imported_under_each_of_its_ids_is_booked_once():
    payment = given(requested())
    for lacking in ("payment_id", "charge_id"):
        payment = seen(payment, forgotten()._replace(tag=None, **{lacking: None}), source="export", reference=REFERENCE)

    payment = seen(seen(payment, forgotten()), forgotten())

    assert [(charge.id, charge.status) for charge in payment.charges if not charge.is_dead] == [(CHARGE, "succeeded")]


def test_an_import_that_we_have_sent_a_refund_for_is_not_merged_by_its_tag():
    payment = seen(given(), forgotten()._replace(tag=None), source="export", reference=REFERENCE)
    refund = {"charge_id": payment.charges[0].id, "refund_id": "rfd_1"}
    sent = [
        refunds.RefundRequested(**refund, amount=500, currency="USD"),
        refunds.RefundStarted(**refund, provider_key="rfd_1:refund:1"),
    ]

    assert adopt(then(payment, sent), ObservedPayment(forgotten()), LEDGER, NOW) == []


@pytest.mark.parametrize("is_listed_as_paid", [True, False])
def test_of_two_forgotten_pages_with_one_mark_only_the_one_that_was_paid_gets_the_payment(is_listed_as_paid):
    tag = OwnershipTag(LEDGER, CHARGE, REFERENCE, 1, guard="create_1")
    spare = SessionReport(state="open", session_id="cs_1", amount=10_000, currency="USD", tag=tag)
    page, report = replace(spare, session_id="cs_2"), forgotten()._replace(tag=tag)
    complete = replace(page, state="complete", payment_id="pi_1")
    payment = then(given(), recover_payable(given(), [spare, complete if is_listed_as_paid else page], LEDGER, NOW))

    payment = seen(payment, report)
    if not is_listed_as_paid:
        payment = seen(then(payment, observe_session(payment.find("cs_2"), complete)), report)

    assert [(c.session_id, c.status) for c in payment.charges] == [("cs_1", "pending"), ("cs_2", "succeeded")]


@pytest.mark.parametrize("state", ["declined", "processing", "succeeded"])
def test_a_forgotten_page_joins_its_payment_if_that_came_back_first(state):
    tag = OwnershipTag(LEDGER, CHARGE, REFERENCE, 1, guard="create_1")
    page = SessionReport(state="complete", session_id="cs_1", amount=10_000, currency="USD", payment_id="pi_1", tag=tag)
    payment = seen(given(), forgotten(state)._replace(tag=tag))

    (charge,) = then(payment, recover_payable(payment, [page], LEDGER, NOW)).charges

    assert (charge.session_id, charge.provider_payment_id, charge.phase) == ("cs_1", "pi_1", state)


def test_an_export_that_names_only_a_charge_never_settles_ours():
    ours, found = seen(given(requested(), started()), forgotten(payment_id=None), source="export").charges

    assert (ours.status, found.provider_charge_id) == ("pending", "ch_1")


@pytest.mark.parametrize("states", [["succeeded"], ["processing", "succeeded"]])
def test_a_charge_cancelled_after_a_restore_that_had_been_paid_opens_a_review(states):
    payment = given(requested(), charges.ChargeCanceled(charge_id=CHARGE, reason="backlog"))

    for state in states:
        payment = seen(payment, forgotten(state))

    assert [(review.kind, review.is_open) for review in payment.charge(CHARGE).reviews] == [("late_success", True)]


def test_a_merge_keeps_a_dismissal():
    dismissed = charges.DuplicateDismissed(charge_id="chg_imported", group_id="dup_1", reason="Two tickets")
    payment = given(requested(), started(), imported("ch_1"), dismissed)

    payment = then(payment, observe_payment(payment, CHARGE, forgotten()))

    assert [(charge.merged_into, charge.dismissed) for charge in payment.charges] == [(None, True), (CHARGE, True)]


@pytest.mark.parametrize("source", ["provider", "export"])
@pytest.mark.parametrize(
    ("theirs", "payer", "holds"),
    [
        ({"provider_customer": "cus_1", "amount": 500}, None, True),
        ({"provider_customer": "cus_2", "amount": 500}, "pyr_1", True),
        ({"payment_method": "pm_1", "amount": 500}, None, True),
        ({}, None, True),
        ({"amount": 500}, None, False),
        ({"currency": "EUR"}, None, False),
        ({"provider_customer": "cus_2"}, None, False),
        ({}, "pyr_2", False),
    ],
)
def test_an_adopted_payment_holds_our_order_only_if_nothing_says_it_is_another_shops(source, theirs, payer, holds):
    holds, ours = holds or source == "export", {"provider_customer": "cus_1", "payer": "pyr_1"}
    report = payment_report("succeeded", payment_id="pi_9", amount_captured=theirs.get("amount", 10_000), **theirs)
    observed = {"source": source, "reference": REFERENCE, "payer": payer}

    waiting = after_its_turn(seen(given(requested(**ours)), report, **observed))
    try:
        asked = names(
            decide(seen(given(), report, **observed), RequestCharge(LEDGER, REFERENCE, terms(**ours), NOW)).events
        )
    except Refusal as refusal:
        asked = refusal.code.slug

    assert waiting.charge(CHARGE).is_dead == holds
    assert asked == ("reference_in_use" if holds else ["ChargeRequested"])


def test_a_debit_that_is_paid_at_a_later_try_does_not_keep_the_first_tries_id():
    pending = seen(given(), payment_report("processing", charge_id="ch_failed"), reference=REFERENCE)

    (paid,) = seen(pending, payment_report("succeeded", amount_captured=10_000), source="export").charges

    assert (paid.status, paid.provider_payment_id, paid.provider_charge_id) == ("succeeded", "pi_1", None)
