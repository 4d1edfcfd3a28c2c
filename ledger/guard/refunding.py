"""Creating a refund. A partial one has no guard at Stripe but its key, so it is reserved first, and looked for."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain, count, dropwhile
from typing import cast, get_args

from ledger.domain import commands, ids, sending
from ledger.domain.decide import decide
from ledger.domain.events import PaymentEvent, refunds
from ledger.domain.evolve import evolve_all
from ledger.domain.payment import Charge, Refund
from ledger.domain.references import PLACEHOLDERS
from ledger.domain.reviews import settle_reviews
from ledger.domain.text import stored_name
from ledger.domain.values import Failure, RefundReason
from ledger.guard import params, rules
from ledger.guard.errors import GuardError, outcome_unknown, past_refund_limit, unreadable
from ledger.guard.forms import Form
from ledger.guard.locating import adopt, known_charge, read_unknown
from ledger.guard.run import Answered, GuardedCall, require_running
from ledger.processor.refunding import read_kept
from ledger.providers.interface import Unknown
from ledger.providers.stripe import errors, reading
from ledger.providers.stripe.params import mark, object_path
from ledger.providers.stripe.transport import RawReply
from ledger.providers.stripe.units import to_stripe
from ledger.refund_limits.streams import allowance_writes

_READ_IS_FRESH = timedelta(seconds=30)
_MAX_UNMADE = 50


def refund_name(form: Form) -> str | None:
    name = form.hash_of("metadata").get("refund_reference", "").strip()
    return None if name in PLACEHOLDERS else params.checked_name("metadata[refund_reference]", name)


async def create_refund(call: GuardedCall, charge_in_path: str) -> RawReply:
    await require_running(call.guard, "refunds")
    if charge_in_path and call.form.get("charge") not in (None, charge_in_path):
        raise unreadable("charge", "is given more than once")
    payment_id, charge_id = call.form.get("payment_intent"), charge_in_path or call.form.get("charge")
    await call.recall_key()
    charge = await known_charge(call, payment_id or charge_id or "")
    if charge is None:
        charge = await adopt(call, await read_unknown(call, payment_id, charge_id))
    elif (charge.is_imported or charge.phase != "succeeded") and isinstance(
        await call.read_payment(charge.id), Unknown
    ):
        raise outcome_unknown("The payment could not be read, and nothing was sent.")
    if charge is None:
        raise GuardError(400, "charge_not_refundable", "This payment has taken no money.")
    charge = call.charge(charge.id)
    if charge.merged_into:  # the read has shown whose payment an import was
        call.payment, charge = await call.log.find(charge.merged_into)
    # Captured meanwhile, it would be refunded, and nothing would count that against a limit.
    if charge.phase == "authorized" and not (charge.provider_payment_id or call.limits):
        return await _release(call, charge.id)
    if payment_id and charge_id and not charge.has_id(charge_id):
        raise unreadable("charge", "is not the one that paid this payment_intent")
    return await call.in_rounds(_Refunding(call, charge).one_round)


async def _release(call: GuardedCall, charge_id: str) -> RawReply:
    """A refund is how the old Charges API lets go of a hold. That returns no money, and can happen only once."""
    call.outcome = "unguarded"
    answered = await call.send_as_asked(params.unmarked(call.form, "metadata"))
    await call.record_if_possible(call.read_payment(charge_id))
    return answered.raw


class _Refunding:
    def __init__(self, call: GuardedCall, charge: Charge) -> None:
        self._call, self._charge_id = call, charge.id
        name, reason = refund_name(call.form), call.form.get("reason")
        self._name = stored_name(call.log.ledger_id, name) if name else None
        self._reason = cast(RefundReason, reason) if reason in get_args(RefundReason) else None
        self._amount = params.amount_in(call.form, charge.currency)
        self._digest = call.rules.digest("refund", call.rules.compared(call.form).without("payment_intent", "charge"))
        self._is_replay = call.first_use is not None
        self._sent_id: str | None = None
        self._is_unanswered = False

    async def one_round(self) -> RawReply | None:
        call, read_at = self._call, self._call.now()
        if isinstance(await call.read_refunds(self._charge_id), Unknown) or call.charge(self._charge_id).merged_into:
            raise outcome_unknown("The payment's refunds could not be read.")
        charge = call.charge(self._charge_id)
        own = self._own(charge)
        twin = None if own or self._name else self._twin(charge)
        if own is None and self._is_unanswered and (self._sent_id or not twin):
            raise outcome_unknown()  # a person has given up this call's refund, which may yet land
        if twin is None and own is None:
            refund_id, events = await self._reserve(charge)
            if events:
                return await self._send(refund_id, events, read_at)
            own = charge.refund(refund_id)
        if own:
            return await self._answer(own) if own.provider_refund_id else await self._send_again(own, read_at)
        assert twin is not None
        # The first call may have been lost on its way. This one can finish it, but cannot be told from a second refund.
        if twin.guard == self._digest and not twin.provider_refund_id:
            await self._send_again(twin, read_at)
            return None
        message = (
            f"This payment already has a refund of that amount ({twin.provider_refund_id or twin.id}), so no second "
            "was made. If a second is meant, give each its own name in metadata[refund_reference]."
        )
        raise GuardError(400, "refund_repeated", message, earlier=twin.created_at)

    def _own(self, charge: Charge) -> Refund | None:
        """The refund that the caller's key stands for. One that Stripe never made leaves the key free."""
        first_use = self._call.first_use
        named = (first_use and first_use.location, self._sent_id, ids.keyed_refund_id(charge.id, self._key(charge)))
        found = (charge.find_refund(refund_id) for refund_id in named if refund_id)
        return next((each for each in chain(found, self._successors(charge)) if each and not _is_unmade(each)), None)

    def _successors(self, charge: Charge) -> Iterator[Refund]:
        """A key is stored once, so one that was left free stands for a later refund of its name: best, a live one."""
        if self._name and (first_use := self._call.first_use):
            later = dropwhile(lambda refund: refund.id != first_use.location, charge.refunds)
            named = (refund for refund in later if (refund.reference, refund.reason) == (self._name, self._reason))
            alike = (refund for refund in named if self._amount in (None, refund.amount))
            yield from sorted(alike, key=lambda refund: refund.phase == "failed")

    def _key(self, charge: Charge) -> str:
        """What an unnamed refund's id derives from."""
        own = self._call.caller_key or f"guard_at_{self._call.payment.version}"
        unmade = {refund.id for refund in charge.refunds if _is_unmade(refund)}
        return next(key for n in count() if ids.keyed_refund_id(charge.id, key := f"{own}:{n}") not in unmade)

    def _twin(self, charge: Charge) -> Refund | None:
        live = (refund for refund in reversed(charge.refunds) if refund.phase != "failed")
        return next((refund for refund in live if refund.amount == self._amount or refund.guard == self._digest), None)

    async def _reserve(self, charge: Charge) -> tuple[str, list[PaymentEvent]]:
        """With no events, the refund is the one that already has this name."""
        call = self._call
        is_named = any(r.reference == self._name and r.phase != "failed" for r in charge.refunds if self._name)
        if not is_named and sum(bool(refund.guard) and _is_unmade(refund) for refund in charge.refunds) >= _MAX_UNMADE:
            message = f"Stripe refused {_MAX_UNMADE} refunds of this payment. Refund it in the ledger's console."
            raise GuardError(400, "too_many_tries", message)
        is_all_back = charge.phase == "succeeded" and charge.amount_refunded >= charge.amount_captured
        if is_all_back and not is_named:
            raise GuardError(400, "charge_already_refunded", "This payment has already been refunded.")
        homes = await call.guard.find_twins(charge.id) if self._reason == "duplicate" else {}
        payments = {**await call.log.load_many(homes.values()), call.payment.stream: call.payment} if homes else {}
        command = commands.RequestRefund(
            charge.id,
            self._key(charge),
            self._amount,
            self._reason,
            reference=self._name,
            twins=tuple(payments[stream].charge(twin_id) for twin_id, stream in homes.items()),
            guard=self._digest,
        )
        return decide(call.payment, command)

    async def _send_again(self, refund: Refund, read_at: datetime) -> RawReply | None:
        """The read did not find it."""
        call, charge = self._call, self._call.charge(self._charge_id)
        is_recent = abs(call.now() - refund.created_at) < rules.STILL_ON_ITS_WAY and not refund.unanswered_calls
        if (is_recent or not refund.guard) and not self._is_unanswered and await call.waited():
            return None
        if self._is_unanswered or not refund.guard:
            raise outcome_unknown()
        events: list[PaymentEvent] = []
        if all(review.evidence == sending.LEFT_BY_ITS_CALLER for review in charge.open_reviews(refund.id)):
            events = settle_reviews(charge, ("refund_untraced",), "Its caller asked again.", refund.id, final=False)
        return await self._send(refund.id, events, read_at)

    async def _send(self, refund_id: str, events: list[PaymentEvent], read_at: datetime) -> RawReply | None:
        call, before = self._call, self._call.payment
        charge = evolve_all(before, events, call.now()).charge(self._charge_id)
        home = kept_charge = None
        if (refund := charge.refund(refund_id)).rests_on:
            (home, kept_id), failure = await read_kept(call, refund)
            if isinstance(failure, Unknown):
                raise outcome_unknown("The payment that this one duplicates could not be read.")
            if call.payment.version != before.version:
                return None
            kept_charge = home.charge(kept_id)
        # A twin under another key is only finished: the caller's key must not come to stand for it.
        own = self._own(charge)
        is_own = self._name is not None or (own is not None and own.id == refund_id)
        events = [*events, *sending.start_refund(charge, refund_id, kept_charge)]
        allowance = await call.limits.allowance(call.actor, call.now()) if call.limits else None
        if allowance and (past := allowance.count(events)):
            # Unless the payment is unchanged, what used up the limit may be this very refund, sent twice.
            if await call.commit([]):
                raise past_refund_limit(past[0].why)
            return None
        subject_id, counted = refund_id if is_own else None, allowance_writes(allowance)
        if not await call.commit(events, subject_id, unchanged=home, beside=counted):
            return None
        charge = call.charge(self._charge_id)
        if (refund := charge.refund(refund_id)).failure:
            raise GuardError(400, refund.failure.code, refund.failure.message)
        if refund.phase != "started" or charge.open_reviews(refund_id):
            raise outcome_unknown(f"The refund {refund_id} waits for a person, in the ledger's reviews.")
        self._sent_id = refund_id if is_own else None
        try:
            await call.require_permit("refunds")
        except GuardError:
            await self._withdraw(refund_id, Failure(code="paused", message="Refunds were paused before it was sent."))
            raise
        if call.now() - read_at > _READ_IS_FRESH + timedelta(seconds=call.context.timeout_seconds):
            return None  # this process has slept, and Stripe may have forgotten the key meanwhile
        tag = mark(ledger=call.log.ledger_id, refund=refund.id, reference=refund.reference)
        form = call.form if self._amount else call.form.plus({"amount": str(to_stripe(refund.amount, charge.currency))})
        call.may_have_moved_money = True
        form = params.marked(form.in_order(), tag, "metadata")
        return await self._take(refund_id, await call.send("POST", call.request.path, form, refund.provider_key))

    async def _take(self, refund_id: str, answered: Answered | Unknown) -> RawReply | None:
        call, charge_id = self._call, self._charge_id
        if isinstance(answered, Answered) and answered.is_busy:
            self._is_unanswered = not await call.waited()
        elif isinstance(answered, Unknown) or answered.doubt:
            doubt = answered if isinstance(answered, Unknown) else answered.doubt or Unknown("unreadable_answer")
            # Under other parameters the key is refused, but the first try's may yet work.
            is_spent = doubt.key_spent and doubt.cause != "key_reused"
            await call.record(
                lambda now: sending.refund_unanswered(now.charge(charge_id), refund_id, "refund", doubt.cause, is_spent)
            )
            self._is_unanswered = True
        elif answered.reply.status == 200:
            await call.record_if_possible(call.record_refunds(charge_id, answered.read(reading.read_refund)))
            return answered.raw
        else:
            return await self._take_refusal(refund_id, answered)
        return None

    async def _take_refusal(self, refund_id: str, answered: Answered) -> RawReply | None:
        call, charge_id = self._call, self._charge_id
        failure = reading.read_failure({**answered.error, "message": errors.message_of(answered.reply)})
        if not errors.is_refusal(answered.reply):
            await self._withdraw(refund_id, failure)
            return answered.raw if self._sent_id else self._give_up()
        # "Already refunded" may be this very refund, under a key that Stripe has forgotten.
        if isinstance(await call.read_refunds_and_disputes(charge_id), Unknown):
            raise outcome_unknown()
        await call.record(lambda payment: sending.refund_rejected(payment.charge(charge_id), refund_id, failure))
        return answered.raw if _is_unmade(call.charge(charge_id).refund(refund_id)) else self._give_up()

    def _give_up(self) -> RawReply | None:
        """The next round reads once more, and sends nothing."""
        self._is_unanswered = True
        return None

    async def _withdraw(self, refund_id: str, failure: Failure) -> None:
        """This send did not run. If it was the only one allowed, the refund was not made."""

        def withdrawn(charge: Charge) -> list[PaymentEvent]:
            refund = charge.refund(refund_id)
            if refund.phase != "started" or refund.resent or charge.open_reviews(refund_id):
                return []
            return [refunds.RefundFailed(charge_id=charge.id, refund_id=refund_id, failure=failure)]

        await self._call.record(lambda payment: withdrawn(payment.charge(self._charge_id)))

    async def _answer(self, refund: Refund) -> RawReply | None:
        call = self._call
        found = await call.fetch(object_path("refunds", refund.provider_refund_id))
        if found.reply.status != 200:
            raise outcome_unknown("The refund was made, and could not be read.")
        if not await call.commit([], refund.id):
            return None
        if self._sent_id and not self._is_replay:
            return found.raw
        call.outcome = "repeat"
        return call.as_repeat(found.raw, self._is_replay)


def _is_unmade(refund: Refund) -> bool:
    return refund.phase == "failed" and refund.provider_refund_id is None
