"""Mistakes to patch into the guard from outside."""

from ledger.domain.events import charges
from ledger.guard import replacing, rules
from ledger.guard.creating import _Creation
from ledger.guard.errors import GuardError
from ledger.guard.paying import Sender
from ledger.guard.refunding import _Refunding
from ledger.guard.run import GuardedCall


def a_timeout_answered_as_a_decline(patch):
    async def declined(sender, charge_id, doubt):
        raise GuardError(402, "card_declined", "No answer.")

    patch.setattr(Sender, "_note_doubt", declined)


def an_order_id_taken_for_the_same_buyer(patch):
    patch.setattr(rules, "has_terms", lambda charge, digests: charge.guard is not None)


def a_refused_cancel_taken_for_an_end(patch):
    """A browser may pay between the read and the cancel."""
    end = replacing._end

    async def regardless(call, charge, marked):
        async def believed(charge_id):
            ended = charges.ChargeCanceled(charge_id=charge_id, reason="replaced")
            await call.record(lambda payment: [ended] if payment.charge(charge_id).is_open else [])

        call.read_payment = believed
        await end(call, charge, marked)
        del call.read_payment

    patch.setattr(replacing, "_end", regardless)


def a_spare_handed_out(patch):
    start = _Creation._start_intent

    async def even_if_beaten(creation, charge, key, answered):
        return await start(creation, charge, key, answered) or (None if creation._confirms else answered.raw)

    patch.setattr(_Creation, "_start_intent", even_if_beaten)


def a_new_key_taken_for_a_new_refund(patch):
    patch.setattr(_Refunding, "_twin", lambda refunding, charge: None)


def the_pause_looked_at_only_on_arrival(patch):
    async def granted(call, scope):
        pass

    patch.setattr(GuardedCall, "require_permit", granted)
