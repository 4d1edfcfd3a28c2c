"""The intent or Session that a caller made: where it is at Stripe, and recording how it stands."""

from ledger.domain.observe.guarded import observe_session
from ledger.domain.payment import Charge
from ledger.guard.errors import outcome_unknown
from ledger.guard.run import Answered, GuardedCall
from ledger.processor.run import ReadFailure
from ledger.providers.stripe import params, reading


def path_of(charge: Charge) -> str:
    """Of the object that the caller made."""
    if charge.session_id:
        return params.object_path("checkout/sessions", charge.session_id)
    return params.object_path("payment_intents", charge.provider_payment_id)


async def record_object(call: GuardedCall, charge_id: str, answered: Answered) -> None:
    """Records an intent or a Session that was only read, or changed without moving money."""
    if answered.reply.body.get("object") == "checkout.session":
        session = answered.read(reading.read_session)
        await call.record(lambda payment: observe_session(payment.charge(charge_id), session))
        needs_read = session.state == "complete"
    else:
        report = answered.read(reading.read_intent)
        # Only the ledger's own read says when it was paid or, once an update has wiped the error, which card failed.
        is_known = (guard := call.charge(charge_id).guard) and report.charge_id in guard.declined_charge_ids
        hides_card = report.state == "declined" and not report.declined_method
        needs_read = report.state == "succeeded" or (hides_card and not is_known)
        if not needs_read:
            await call.record_report(charge_id, report)
    is_due = needs_read and call.charge(charge_id).phase != "succeeded"
    if is_due and isinstance(await call.read_payment(charge_id), ReadFailure):
        raise outcome_unknown()
