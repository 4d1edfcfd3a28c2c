"""Calls on an object that exists: update, confirm, capture or cancel an intent; update or expire a Session."""

from ledger.domain import ids
from ledger.domain.decide import call_off
from ledger.domain.events import PaymentEvent, charges
from ledger.domain.guarded import REPLACED, ForwardedOperation
from ledger.domain.payment import Charge
from ledger.domain.provider_states import PaymentReport
from ledger.domain.references import OWN_REFERENCE_KEY
from ledger.domain.values import Digests, Terms
from ledger.guard import params, rules
from ledger.guard.errors import GuardError, outcome_unknown
from ledger.guard.forms import Form
from ledger.guard.locating import adopt, known_charge, read_unknown
from ledger.guard.objects import record_object
from ledger.guard.paying import Sender, decline_again
from ledger.guard.routes import Route
from ledger.guard.run import GuardedCall, paused, require_running
from ledger.payments.names import stored_reference
from ledger.providers.stripe import reading
from ledger.providers.stripe.transport import RawReply


async def change(call: GuardedCall, route: Route) -> RawReply:
    if route.moves:
        await require_running(call.guard, route.moves)
    elif (await call.context.controls()).holds_everything:
        raise paused("charges")  # a copy must not cancel what the original is still waiting for
    path = call.request.path.removesuffix(f"/{route.verb}") if route.verb else call.request.path
    await _require_same_order(call, path)
    form = params.unmarked(call.form, *params.SESSION_METADATA)
    if route.moves:
        return await _pay(call, route.object_id, path, "confirm" if route.verb == "confirm" else "capture", form)
    if (charge := await known_charge(call, route.object_id)) and not route.verb:
        charge_id = charge.id
        await call.record(lambda payment: _drop_digests(call, payment.charge(charge_id)))
    answered = await call.send_as_asked(form)
    if charge and answered.reply.status == 200 and not answered.reply.replayed:
        await call.record_if_possible(record_object(call, charge.id, answered))
    return answered.raw


async def _require_same_order(call: GuardedCall, path: str) -> None:
    """An object is for one order for good: its id is already in that order's stream."""
    given = {key: value for place in params.SESSION_METADATA for key, value in call.form.hash_of(place).items()}
    is_wiped = any(field == (place, "") for place in params.SESSION_METADATA for field in call.form.fields)
    if not (is_wiped or given.keys() & set(call.rules.reference_keys)):
        return
    found = await call.ask("GET", path, Form())
    if found.reply.status == 404:
        return
    if found.reply.status != 200:
        raise outcome_unknown("The payment could not be read, and nothing was sent.")
    stored = found.reply.body.get("metadata") or {}
    before = {key: reading.text(stored, key) or "" for key in call.rules.reference_keys}
    if (reference := call.rules.reference_among(before)) is None:
        return
    naming = [key for key, value in before.items() if value.strip() == reference or key == OWN_REFERENCE_KEY]
    is_renamed = any(given.get(key, before[key]).strip() not in (reference, before[key]) for key in naming)
    if is_wiped or is_renamed or call.rules.reference_among(before | given) != reference:
        message = "This would change which order the payment is for. Make a new payment for the other order."
        raise GuardError(400, "reference_changed", message, "metadata")


def _drop_digests(call: GuardedCall, charge: Charge) -> list[PaymentEvent]:
    """Before the call leaves: afterwards the object may hold what only this caller may see, such as an address."""
    changed = call.rules.terms_in(call.form, is_session=False)
    if charge.phase in ("succeeded", "authorized", "processing"):
        changed = changed.without("metadata", "description")
    return rules.change_terms(charge, charge.terms, Digests()) if changed.fields else []


async def _pay(call: GuardedCall, payment_id: str, path: str, operation: ForwardedOperation, form: Form) -> RawReply:
    await call.recall_key()
    charge = await known_charge(call, payment_id)
    if charge is None:
        report = await read_unknown(call, payment_id, None)
        charge = await adopt(call, report) or await _take_over(call, report)
    if charge is None:
        return await _pay_with_no_order(call, form)
    charge_id, sender = charge.id, Sender(call, operation, form, call.fingerprint)

    async def one_round() -> RawReply | None:
        earlier = sender.earlier(call.charge(charge_id))
        if earlier or sender.has_sent:
            found = await call.fetch(path)
            if found.reply.status != 200:
                raise outcome_unknown()
            await record_object(call, charge_id, found)
            if (earlier := sender.earlier(call.charge(charge_id))) and earlier.failure:
                return call.as_repeat(decline_again(earlier, found), is_replay=True)
            if sender.has_sent and _shows_done(operation, found.read(reading.read_intent)):
                return found.raw
        if sender.is_unanswered:
            raise outcome_unknown()
        charge = call.charge(charge_id)
        if charge.phase == "succeeded" and operation == "confirm" and not earlier:
            return (await call.send_as_asked(form)).raw  # Stripe refuses it, in its own words
        _require_order(call, charge, operation)
        first = _drop_digests(call, charge) if operation == "confirm" else []
        answered = await sender.send(charge_id, first)
        return answered.raw if answered else None

    return await call.in_rounds(one_round)


def _shows_done(operation: ForwardedOperation, report: PaymentReport) -> bool:
    if operation == "capture":
        return report.provider_status == "succeeded"  # its state says so as soon as any part is captured
    return report.state in ("succeeded", "authorized", "processing", "requires_action")


def _require_order(call: GuardedCall, charge: Charge, operation: ForwardedOperation) -> None:
    if charge.is_closing:
        raise GuardError(400, "payment_intent_unexpected_state", f"This payment is being cancelled ({charge.id}).")
    rivals = [rival for rival in call.payment.rivals(charge) if not rival.is_reservation]
    # Of two holds, one must be free to pay.
    standing = [rival for rival in rivals if rival.pays or (operation == "confirm" and rival.is_open)]
    if standing and charge.phase not in ("succeeded", "canceled"):
        raise rules.in_use(standing)


async def _take_over(call: GuardedCall, report: PaymentReport) -> Charge | None:
    """An unpaid intent from before the guard comes to hold its order, if it or this call names one."""
    if report.tag and report.tag.ledger_id == call.log.ledger_id and report.state != "canceled":
        raise GuardError(
            400, "reference_in_use", "This intent is a spare, which may not pay. Create the payment again."
        )
    reference = call.rules.reference_among(dict(report.metadata) | call.form.hash_of("metadata"))
    if reference is None or report.state == "canceled":
        return None
    reference = await stored_reference(call.log.store, params.require_reference(reference))
    terms = Terms(
        amount=report.amount,
        currency=report.currency,
        provider_customer=report.provider_customer,
        description=report.description,
        capture=not report.captures_later,
    )
    call.payment = await call.log.load(ids.payment_stream(reference))
    if known := call.payment.find(report.payment_id):
        return known
    if standing := rules.holders(call.payment, terms):
        raise rules.in_use(standing)
    reserved = rules.reserve(call.payment, call.log.ledger_id, reference, terms, Digests())
    started = charges.ChargeStarted(
        charge_id=reserved.charge_id, provider_payment_id=report.payment_id or "", provider_key=""
    )
    taken = [event for c in call.payment.charges if c.is_reservation for event in call_off(c, REPLACED)]
    if not await call.commit([*taken, reserved, started]):
        raise outcome_unknown("Another call for this order came first.")
    await call.record_report(reserved.charge_id, report)
    return call.charge(reserved.charge_id)


async def _pay_with_no_order(call: GuardedCall, form: Form) -> RawReply:
    """Such as an invoice's intent. It can succeed only once, and nothing else is known to guard it by."""
    await call.require_permit("charges")
    call.outcome, call.may_have_moved_money = "unguarded", True
    answered = await call.send_as_asked(form)

    async def record() -> None:
        await adopt(call, answered.read(reading.read_intent))

    if answered.reply.status == 200:
        await call.record_if_possible(record())
    return answered.raw
