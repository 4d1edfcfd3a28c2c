"""Sending a caller's confirm or capture, and giving its decline again."""

from collections.abc import Sequence

from ledger.domain import calls
from ledger.domain.events import PaymentEvent
from ledger.domain.evolve import evolve_all
from ledger.domain.guarded import Forward, ForwardedOperation
from ledger.domain.observe.guarded import observe_decline
from ledger.domain.payment import Charge
from ledger.domain.provider_states import PaymentReport
from ledger.guard import rules
from ledger.guard.errors import GuardError, error_reply, outcome_unknown
from ledger.guard.forms import Form
from ledger.guard.params import captures_a_part, provider_id
from ledger.guard.run import Answered, GuardedCall
from ledger.providers.interface import Unknown
from ledger.providers.stripe import params, reading
from ledger.providers.stripe.transport import RawReply


def decline_again(forward: Forward, intent: Answered) -> RawReply:
    """No body is stored, so Stripe's error is made again from its codes, beside the intent as it stands."""
    failure = forward.failure.model_dump() if forward.failure else {}
    error = {"type": "card_error", **failure, "charge": forward.declined_charge_id, "payment_intent": intent.reply.body}
    return error_reply(402, error)


class Sender:
    """One call's tries at moving a charge's money. Whoever gets None from `send` reads the intent and asks again."""

    def __init__(self, call: GuardedCall, operation: ForwardedOperation, form: Form, digest: str) -> None:
        self._call, self._operation, self._form, self._digest = call, operation, form, digest
        # Stripe captures a part as often as it is asked to, so equal calls share one key, and it is never renewed.
        self._is_part = operation == "capture" and captures_a_part(form)
        self._spent_keys: set[str] = set()
        self.has_sent = False
        self.is_unanswered = False

    def earlier(self, charge: Charge) -> Forward | None:
        """The last that went under the caller's key, or whose decline that key was given."""
        use, caller_key = self._call.first_use, self._call.caller_key
        own = (
            f for f in reversed(charge.forwards) if use and (f.caller_key == caller_key or f.provider_key == use.body)
        )
        return next(own, None)

    async def send(self, charge_id: str, first: Sequence[PaymentEvent] = ()) -> Answered | None:
        """Commits `first` with the event that allows the call."""
        call = self._call
        if self.is_unanswered:
            raise outcome_unknown()
        charge = evolve_all(call.payment, first, call.now()).charge(charge_id)
        earlier = self.earlier(charge)
        twin = next((each for each in charge.forwards if self._is_part and each.digest == self._digest), None)
        if (same := earlier or twin) and same.provider_key not in self._spent_keys:
            key, events = same.provider_key, first
        else:
            method = provider_id(call.form.get("payment_method"))
            forwarded = rules.forward(charge, self._operation, self._digest, call.caller_key, method, call.now())
            key, events = forwarded.provider_key, [*first, forwarded]
        if not await call.commit(events, charge_id):
            return None
        await call.require_permit("charges")
        self.has_sent = call.may_have_moved_money = True
        path = f"{params.object_path('payment_intents', charge.provider_payment_id)}/{self._operation}"
        answered = await call.send("POST", path, self._form, key)
        if isinstance(answered, Unknown):
            await self._note_doubt(charge_id, answered)
        elif (doubt := answered.doubt) is None:
            await call.record_if_possible(self._record(charge_id, key, answered))
            if twin and not earlier and answered.reply.status == 200 and answered.reply.replayed:
                message = "An equal part was already captured. If a second is meant, give each its own metadata."
                raise GuardError(400, "capture_repeated", message, earlier=twin.at)
            return answered
        elif answered.is_busy:
            self.is_unanswered = not await call.waited()
        elif doubt.key_spent and earlier and not (self._spent_keys or self._is_part):
            self._spent_keys.add(key)  # it replays an earlier try's error
        else:
            await self._note_doubt(charge_id, doubt)
        return None

    async def _note_doubt(self, charge_id: str, doubt: Unknown) -> None:
        self.is_unanswered = True
        await self._call.record(
            lambda payment: calls.unanswered(payment.charge(charge_id), self._operation, doubt.cause)
        )

    async def _record(self, charge_id: str, key: str, answered: Answered) -> None:
        call, error = self._call, answered.error
        if answered.reply.status == 200:
            await call.record_report(charge_id, answered.read(reading.read_intent))
        elif answered.reply.status == 402:
            terms, failure = call.charge(charge_id).terms, reading.read_failure(error)
            card = reading.read_declined_card(error)
            declined_id = reading.object_id(error, "charge")
            report = PaymentReport(
                "declined", terms.amount, terms.currency, None, declined_id, card=card, failure=failure
            )
            await call.record(lambda payment: observe_decline(payment.charge(charge_id), report, key))
