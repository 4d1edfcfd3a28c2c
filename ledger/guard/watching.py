"""What is noted of a call once it has been answered. In `watch`, that is what Stripe did and what `enforce` would."""

from collections.abc import Mapping
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from ledger.domain import ids
from ledger.domain.observe.following import is_under_way
from ledger.domain.payment import Charge
from ledger.domain.text import masked, stored_name
from ledger.guard import params, rules
from ledger.guard.errors import GuardError
from ledger.guard.forms import Form, parse_form
from ledger.guard.guard import Handled, is_guarded
from ledger.guard.locating import adopt, known_charge, read_unknown
from ledger.guard.objects import record_object
from ledger.guard.refunding import refund_name
from ledger.guard.routes import Route
from ledger.guard.run import Answered, GuardContext, GuardedCall
from ledger.payments.names import stored_reference
from ledger.providers.interface import Unknown
from ledger.providers.stripe import reading
from ledger.providers.stripe.transport import RawRequest, Reply, reply_of

_MAX_COMPARED = 100


class ObservedCall(NamedTuple):
    """In `watch`, `outcome` is what the log alone says that `enforce` would have done. Earlier calls may say more."""

    route: Route
    outcome: str
    reference: str | None = None
    earlier: datetime | None = None  # when the payment or refund that stood in the way was made
    subject: str | None = None  # calls with the same subject are compared
    digests: Mapping[str, str] = {}  # by parameter
    object_id: str | None = None


async def observe_call(context: GuardContext, actor: str, request: RawRequest, handled: Handled) -> ObservedCall:
    seen = ObservedCall(handled.route, handled.outcome, earlier=handled.earlier)
    if handled.outcome == "other_account":
        return seen
    is_watched = context.rules.mode == "watch" and handled.outcome in ("forwarded", "unguarded")
    reply = reply_of(handled.reply) if is_watched else None
    answered = Answered(handled.reply, reply) if isinstance(reply, Reply) and reply.status < 500 else None
    try:
        # From the answer alone, since Stripe has also carried out what `enforce` would not read.
        call = GuardedCall(context, actor, request, Form(), limits=None)
        charge = await _record(call, seen.route, answered) if answered and answered.reply.status == 200 else None
        call.form = parse_form(request.query, request.body)
        params.refuse_card_numbers(call.form)
        if not is_guarded(seen.route, call.form):
            is_harmless = seen.outcome == "unguarded" and call.form.get("mode") == "setup"
            return seen._replace(outcome="forwarded") if is_harmless else seen
        if seen.route.kind in ("create_intent", "create_session"):
            seen = await _with_order(call, seen)
        elif handled.earlier:
            named = seen.route.object_id or call.form.get("payment_intent") or call.form.get("charge") or ""
            seen = seen._replace(reference=_name_of(await known_charge(call, named)))
        return await _as_enforced(call, seen._replace(outcome="guarded"), answered, charge) if answered else seen
    except GuardError as error:
        return seen._replace(outcome=error.code, earlier=error.earlier) if is_watched and error.status == 400 else seen


async def _record(call: GuardedCall, route: Route, answered: Answered) -> Charge | None:
    """The charge that the call paid, changed or refunded. Its payment becomes the call's."""
    if route.kind == "create_session":
        return None
    if route.kind == "create_refund":
        refund = answered.read(reading.read_refund)
        if not (paid_id := refund.payment_id or refund.charge_id):
            return None
        charge = await known_charge(call, paid_id)
        if charge is None or charge.phase != "succeeded":
            charge = await adopt(call, await read_unknown(call, refund.payment_id, refund.charge_id))
        return None if charge is None or isinstance(await call.read_refunds(charge.id), Unknown) else charge
    if charge := await known_charge(call, route.object_id):
        await record_object(call, charge.id, answered)
        return charge
    if route.moves and ((report := answered.read(reading.read_intent)).state == "succeeded" or is_under_way(report)):
        return await adopt(call, await read_unknown(call, report.payment_id, None))  # with its card
    return None


async def _with_order(call: GuardedCall, seen: ObservedCall) -> ObservedCall:
    is_session = seen.route.kind == "create_session"
    reference = params.require_reference(call.rules.reference_in(call.form, is_session))
    reference = await stored_reference(call.log.store, reference)
    if call.rules.mode == "watch":
        params.refuse_recovery(call.form)
    fields = call.rules.compared(call.form).in_order().fields[:_MAX_COMPARED]
    digests = {masked(name)[:100]: call.rules.digest(reference, Form(((name, value),)))[:8] for name, value in fields}
    return seen._replace(reference=reference, subject=ids.derive("order", reference), digests=digests)


async def _as_enforced(
    call: GuardedCall, seen: ObservedCall, answered: Answered, charge: Charge | None
) -> ObservedCall:
    object_id = reading.text(answered.reply.body, "id") or reading.object_id(answered.error, "payment_intent")
    seen = seen._replace(object_id=object_id)
    if charge and seen.route.kind == "create_refund":
        return _refund_as_enforced(call, seen._replace(reference=_name_of(charge)), call.charge(charge.id))
    if charge and charge.reference and seen.route.kind == "change_intent" and seen.route.moves:
        return _judged(call, seen._replace(reference=charge.reference), call.payment.rivals(charge))
    if seen.reference is None or object_id is None:
        return seen._replace(subject=None)
    call.payment = await call.log.load(ids.payment_stream(seen.reference))
    email = params.email_in(call.form)
    payer = await call.log.payer_token(email) if email else None
    terms = params.terms_of(call.form, seen.route.kind == "create_session", payer)
    if seen.route.kind == "create_session":
        session = answered.read(reading.read_session)
        terms = terms.model_copy(update={"amount": session.amount, "currency": session.currency})
    return _judged(call, seen, rules.holders(call.payment, terms))


def _judged(call: GuardedCall, seen: ObservedCall, holders: list[Charge]) -> ObservedCall:
    """Of two payments for an order, only the one that was recorded later would have been stopped."""
    order = [charge.id for charge in call.payment.charges]
    own = call.payment.find(seen.object_id)
    before = [c for c in holders if not rules.is_unpaid(c) and (own is None or order.index(c.id) < order.index(own.id))]
    if not before:
        return seen
    error = rules.in_use(before)
    return seen._replace(outcome=error.code, earlier=error.earlier)


def _refund_as_enforced(call: GuardedCall, seen: ObservedCall, charge: Charge) -> ObservedCall:
    if name := refund_name(call.form):
        return seen._replace(subject=ids.derive("refund", charge.id, stored_name(call.log.ledger_id, name)))
    own = charge.refunds.at_provider(seen.object_id or "")
    for refund in takewhile(lambda refund: refund is not own, charge.refunds):
        if own and refund.amount == own.amount and refund.phase != "failed":
            return seen._replace(outcome="refund_repeated", earlier=refund.created_at)
    return seen


def _name_of(charge: Charge | None) -> str | None:
    return (charge.reference or charge.id) if charge else None
