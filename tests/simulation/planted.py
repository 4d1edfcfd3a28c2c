"""Mistakes to patch into the product from outside. Most of the later ones were real."""

from ledger.domain import calls, ids, reviews, sending, steps
from ledger.domain.events import charges, refunds
from ledger.domain.evolve import evolve_all
from ledger.domain.observe import adoption
from ledger.domain.observe import charges as observe_charge
from ledger.domain.observe import refunds as observe_refunds
from ledger.domain.payment import Charge, Refunds
from ledger.domain.values import Failure
from ledger.payments.repository import PaymentRepository
from ledger.processor import charging, refunding
from ledger.processor.run import PaymentRun
from ledger.providers.interface import Created, ProviderRejected, Unknown
from ledger.providers.stripe import adapter, units
from ledger.providers.stripe.adapter import Stripe
from ledger.refund_limits.rules import Allowance
from ledger.restores import rules as restore_rules
from tests.simulation.database import Database
from tests.simulation.provider import TIMEOUT_SECONDS


def a_fresh_intent_on_each_retry(patch):
    no_verdict = charging._no_verdict

    async def start_again(run, step, key, unknown):
        def renewed(payment):
            charge = payment.charge(step.charge_id)
            return [
                e
                for name in ("create", "confirm")
                for e in calls.renew_key(charge, name, charge.provider_key(name), run.now())
            ]

        if isinstance(step, steps.Confirm):
            await run.record(renewed)
            charge = run.charge(step.charge_id)
            if isinstance(created := await run.provider.create(charge, TIMEOUT_SECONDS), Created):
                started = charges.ChargeStarted(
                    charge_id=charge.id,
                    provider_payment_id=created.report.payment_id,
                    provider_key=charge.provider_key("confirm"),
                )
                await run.record(lambda payment: [started] if payment.charge(charge.id).phase == "started" else [])
        return await no_verdict(run, step, key, unknown)

    patch.setattr(charging, "_no_verdict", start_again)


def confirming_before_the_commit(patch):
    start = charging._start

    async def confirm_first(run, charge_id, created):
        events = calls.start(run.charge(charge_id), created.report.payment_id)
        uncommitted = evolve_all(run.payment, events, run.now()).charge(charge_id)
        await run.provider.confirm(uncommitted, TIMEOUT_SECONDS, None)
        await start(run, charge_id, created)

    patch.setattr(charging, "_start", confirm_first)


def _timeouts_refuse(patch, call):
    real = getattr(Stripe, call)

    async def impatient(*arguments):
        outcome = await real(*arguments)
        timed_out = outcome == Unknown("timeout")
        return ProviderRejected(Failure(code="timeout", message="No answer.")) if timed_out else outcome

    patch.setattr(Stripe, call, impatient)


def a_timeout_taken_as_a_failed_charge(patch):
    _timeouts_refuse(patch, "confirm")


def a_timeout_taken_as_a_failed_refund(patch):
    _timeouts_refuse(patch, "refund")


def a_refund_repeated_without_reading(patch):
    send_refund = refunding.send_refund

    async def sees_nothing(charge_id):
        return None

    async def refund(run, step):
        if run.charge(step.charge_id).refund(step.refund_id).phase == "started":
            run.read_refunds = sees_nothing
        return await send_refund(run, step)

    patch.setattr(refunding, "send_refund", refund)


def pending_refunds_not_reserved(patch):
    left = property(lambda charge: charge.amount_captured - charge.amount_refunded - charge.amount_disputed)
    patch.setattr(Charge, "amount_left", left)


def no_cancel_before_failure(patch):
    progress = observe_charge._progress

    def fail_at_once(charge, report):
        if report.state == "declined":
            return [charges.ChargeFailed(charge_id=charge.id, failure=report.failure)]
        return progress(charge, report)

    patch.setattr(observe_charge, "_progress", fail_at_once)


def refusing_before_looking_for_the_key(patch):
    command = PaymentRepository.command

    async def plan_first(log, caller, plan):
        await plan()
        return await command(log, caller, plan)

    patch.setattr(PaymentRepository, "command", plan_first)


def a_succeeded_refund_taken_as_final(patch):
    progress = observe_refunds._progress

    def unless_succeeded(charge, refund, report):
        return [] if refund.phase == "succeeded" else progress(charge, refund, report)

    patch.setattr(observe_refunds, "_progress", unless_succeeded)


def the_pause_ignored(patch):
    async def never(run, scope):
        return False

    patch.setattr(PaymentRun, "is_paused", never)


def a_restore_unnoticed(patch):
    patch.setattr(Database, "restart", lambda database, cause: database.hold_changed())


def a_known_id_taken_to_mean_that_nothing_was_forgotten(patch):
    def is_forgotten(report, payment):
        return not payment.find(report.tag.subject_id)

    patch.setattr(restore_rules, "is_forgotten", is_forgotten)


def a_spare_taken_for_forgotten_work(patch):
    patch.setattr(restore_rules, "takes_no_money", lambda report: False)


def one_table_of_units_for_every_provider(patch):
    patch.setattr(units, "_EXPONENTS", {})


def a_list_cut_short_taken_as_whole(patch):
    def read_page(body):
        if "data" not in body:
            raise adapter.IncompleteList("unreadable_answer")
        return body["data"], body["data"][-1]["id"] if body["data"] and body.get("has_more") else None

    patch.setattr(adapter, "_read_page", read_page)


def the_same_page_read_for_ever(patch):
    read_page = adapter._read_page

    class NeverSeen(str):
        __hash__ = object.__hash__

    def forgetful(body):
        page, cursor = read_page(body)
        return page, cursor and NeverSeen(cursor)

    patch.setattr(adapter, "_read_page", forgetful)


def a_found_payment_taken_on_its_id_alone(patch):
    patch.setattr(adoption, "has_terms_of", lambda charge, report: True)


def one_payment_left_under_two_names(patch):
    def only_named(payment, charge, report):
        return []

    patch.setattr(observe_charge, "identify", only_named)


def a_resend_asked_nothing(patch):
    start_refund = sending.start_refund

    def unasked(charge, refund_id, kept):
        events, refund = start_refund(charge, refund_id, kept), charge.find_refund(refund_id)
        if refund and refund.phase == "started" and any(vars(e).get("kind") == "refund_after_restore" for e in events):
            return [] if refund.resent else [refunds.RefundResent(charge_id=charge.id, refund_id=refund_id)]
        return events

    patch.setattr(sending, "start_refund", unasked)


def a_refused_retry_taken_as_a_failed_refund(patch):
    refused = sending.refund_rejected

    def as_if_first(charge, refund_id, failure):
        return refused(
            charge._replace(refunds=Refunds(r._replace(resent=False) for r in charge.refunds)), refund_id, failure
        )

    patch.setattr(sending, "refund_rejected", as_if_first)


def both_of_a_pair_refunded_by_hand(patch):
    async def none(database, charge_id):
        return {}

    patch.setattr(Database, "find_twins", none)


def a_returned_charge_taken_as_paying(patch):
    patch.setattr(Charge, "pays", property(lambda charge: charge.phase == "succeeded"))


def a_cancelled_charge_revived_in_silence(patch):
    succeeded = observe_charge._succeeded

    def silently(payment, charge, report):
        return succeeded(payment, charge._replace(revived=False), report)

    patch.setattr(observe_charge, "_succeeded", silently)


def a_question_asked_only_once(patch):
    def once(charge, kind, *arguments, **options):
        return [] if any(r.kind == kind for r in charge.reviews) else reviews.ask_a_person(charge, kind, *arguments)

    patch.setattr(observe_charge, "ask_a_person", once)


def a_new_key_for_every_try(patch):
    def at_once(charge, operation, spent_key, now):
        key = ids.provider_key(charge.id, operation, charge.renewed_keys.count(operation) + 1)
        renewed = charges.ProviderKeyRenewed(charge_id=charge.id, operation=operation, provider_key=key)
        return [renewed] if charge.is_open and charge.provider_key(operation) == spent_key else []

    patch.setattr(calls, "renew_key", at_once)


def a_voucher_cancelled_for_ever(patch):
    rejected = calls.rejected
    patch.setattr(calls, "rejected", lambda charge, *more: rejected(charge._replace(voucher=False), *more))


def a_batch_moved_to_the_checkouts_lane(patch):
    lane = steps._lane
    patch.setattr(steps, "_lane", lambda charge, step: lane(charge._replace(lane="charges"), step))


def refunds_never_counted_against_a_limit(patch):
    patch.setattr(Allowance, "events", lambda allowance: [])
