"""Ending an unpaid intent or an open Session, so that its order can have one on other terms."""

from ledger.domain.payment import Charge
from ledger.guard import rules
from ledger.guard.errors import outcome_unknown
from ledger.guard.forms import Form
from ledger.guard.objects import path_of, record_object
from ledger.guard.run import Answered, GuardedCall
from ledger.processor.run import ReadFailure
from ledger.providers.stripe import params, reading

# Stripe tells the shop of the end under the same order id. By this mark, the shop's handler knows to skip it.
_MARK = f"metadata[{params.REPLACED_MARK}]"
_NOT_ENDED = "The order's earlier payment could not be ended yet."


async def replace(call: GuardedCall, charge: Charge) -> None:
    """Returns once the charge is dead, has turned out to be paid, or was waited for. Only Stripe's word ends it."""
    if rules.on_its_way(charge, call.now()) and await call.waited():
        return
    if _may_be_held(call, charge):
        await _read(call, charge)
        if _may_be_held(call, call.charge(charge.id)):
            raise outcome_unknown(_NOT_ENDED)
        return
    # The mark's answer is a fresh read too.
    if (marked := await mark_replaced(call, path_of(charge))).reply.status == 200:
        await record_object(call, charge.id, marked)
    else:
        await _read(call, charge)
    await call.reload()
    charge = call.charge(charge.id)
    if rules.is_unpaid(charge) and marked.reply.status == 200 and not _may_be_held(call, charge):
        await _end(call, charge, marked)
    if (charge := call.charge(charge.id)).is_dead:
        call.outcome = "replaced"
    elif rules.is_unpaid(charge):
        raise outcome_unknown(_NOT_ENDED)
    else:  # it lives on, and the shop must not skip its real end
        intent = charge.provider_payment_id and params.object_path("payment_intents", charge.provider_payment_id)
        for path in dict.fromkeys(filter(None, (path_of(charge), intent))):
            await call.send("POST", path, Form(((_MARK, ""),)))


def _may_be_held(call: GuardedCall, charge: Charge) -> bool:
    """A cancel would release a hold that a confirm is about to place."""
    return not charge.terms.capture and rules.on_its_way(charge, call.now(), rules.HOLD_ON_ITS_WAY) is not None


async def mark_replaced(call: GuardedCall, path: str) -> Answered:
    return await call.ask("POST", path, Form(((_MARK, "true"),)))


async def _end(call: GuardedCall, charge: Charge, marked: Answered) -> None:
    if charge.session_id and (intent_id := reading.object_id(marked.reply.body, "payment_intent")):
        await mark_replaced(call, params.object_path("payment_intents", intent_id))  # it is cancelled with its page
    ended = await call.send("POST", f"{path_of(charge)}/{'expire' if charge.session_id else 'cancel'}", Form())
    if isinstance(ended, Answered) and ended.reply.status == 200:
        await record_object(call, charge.id, ended)
    else:
        await _read(call, charge)


async def _read(call: GuardedCall, charge: Charge) -> None:
    if isinstance(await call.read_payment(charge.id), ReadFailure):
        raise outcome_unknown("The order's earlier payment could not be read.")
