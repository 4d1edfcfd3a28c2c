"""Creating an intent or a Checkout Session: reserve the order, make the object, commit its id, and only then pay."""

from contextlib import suppress

from ledger.domain import calls, ids
from ledger.domain.decide import call_off
from ledger.domain.events import PaymentEvent, charges
from ledger.domain.guarded import Forward
from ledger.domain.payment import Charge, Payment
from ledger.domain.values import Terms
from ledger.guard import params, rules
from ledger.guard.errors import GuardError, outcome_unknown
from ledger.guard.forms import Form
from ledger.guard.objects import path_of, record_object
from ledger.guard.paying import Sender, decline_again
from ledger.guard.replacing import mark_replaced, replace
from ledger.guard.run import Answered, GuardedCall, require_running
from ledger.payments.names import stored_reference
from ledger.providers.interface import Unknown
from ledger.providers.stripe import errors, reading
from ledger.providers.stripe.params import mark, object_path
from ledger.providers.stripe.transport import RawReply


async def create(call: GuardedCall, is_session: bool) -> RawReply:
    form = call.form
    reference = params.require_reference(call.rules.reference_in(form, is_session))
    params.refuse_recovery(form)
    await require_running(call.guard, "charges")
    await call.recall_key()
    email = params.email_in(form)
    payer = await call.log.payer_token(email) if email else None
    reference = await stored_reference(call.log.store, reference)
    # Nearly every order is new, so the first round assumes that and reads nothing. Its commit checks the version.
    call.payment = Payment(ids.payment_stream(reference))
    if call.first_use:
        await call.reload()
    emails = {payer: email} if payer and email else {}
    creation = _Creation(call, is_session, reference, params.terms_of(form, is_session, payer), emails)
    return await creation.run()


class _Creation:
    """Each method that may return None does so to have the order read and judged again."""

    def __init__(self, call: GuardedCall, is_session: bool, reference: str, terms: Terms, emails: dict[str, str]):
        self._call, self._is_session, self._reference = call, is_session, reference
        self._terms, self._emails = terms, emails
        self._digests = call.rules.digests(call.form, is_session)
        self._confirms = not is_session and params.confirms(call.form)
        self._sender = Sender(call, "confirm", params.confirm_part(call.form), self._digests.call or "")
        self._is_replay = call.first_use is not None
        self._asked_at = call.now()  # however long it then stalls, it is no renewal of the payment that it made
        self._read_ids: set[str] = set()
        self._awaited_key: str | None = None  # another call's confirm, for the same card
        self._rejection: RawReply | None = None

    async def run(self) -> RawReply:
        try:
            return await self._call.in_rounds(self._one_round)
        except GuardError as error:
            if error.status == 400 and self._sender.is_unanswered:  # what stands in its way may be its own payment
                raise outcome_unknown() from None
            raise

    async def _one_round(self) -> RawReply | None:
        call = self._call
        holders = rules.holders(call.payment, self._terms)
        if call.first_use:
            own = call.payment.find(call.first_use.location)
        else:
            own = next((charge for charge in holders if rules.has_terms(charge, self._digests)), None)
        if own and not rules.is_unpaid(own):
            return await self._repeat(own)
        others = [charge for charge in holders if charge is not own]
        if standing := [charge for charge in others if not rules.is_unpaid(charge)]:
            await self._refuse_unless_ended(standing, own)
            return None
        if not own:
            rules.refuse_endless_tries(call.payment, call.now())
        if others:
            # After a restore a page's intent may be on record beside it, and only the page's end cancels that.
            await replace(call, max(others, key=lambda charge: charge.awaits_session))
            return None
        return await self._repeat(own) if own else await self._make()

    async def _refuse_unless_ended(self, standing: list[Charge], own: Charge | None) -> None:
        """Unannounced, this call's own object may have paid, and another's hold or debit may have ended."""
        may_end = [] if any(c.pays for c in standing) else [c for c in standing if c.is_open and c.is_driven_elsewhere]
        unread = [charge for charge in (own, *may_end) if charge and charge.id not in self._read_ids]
        if not unread:
            raise rules.in_use(standing)
        self._read_ids.add(unread[0].id)
        if isinstance(await self._call.read_payment(unread[0].id), Unknown):
            raise outcome_unknown("The order's earlier payment could not be read.")

    async def _make(self) -> RawReply | None:
        call = self._call
        charge = next((each for each in call.payment.charges if each.is_reservation), None)
        if charge is None:
            reserved = rules.reserve(call.payment, call.log.ledger_id, self._reference, self._terms, self._digests)
            if not await call.commit([reserved], emails=self._emails):
                return None
            charge = call.charge(reserved.charge_id)
        # Catching up takes an object for forgotten work if its reservation is newer than the hold.
        await call.require_permit("charges")
        base_key = charge.provider_key("create")
        # Callers with other parameters may share a reservation, and Stripe refuses a key that comes with two sets.
        version = call.request.headers.get("stripe-version", "")
        key = f"{base_key}:{call.rules.digest(version, params.create_part(call.form))}"
        own_mark = ids.derive("create", key)
        tag = mark(
            ledger=call.log.ledger_id,
            charge=charge.id,
            reference=self._reference,
            attempt=charge.attempt,
            guard=own_mark,
        )
        places = params.SESSION_METADATA if self._is_session else ("metadata",)
        form = params.marked(params.create_part(call.form).in_order(), tag, *places)
        answered = await call.send("POST", call.request.path, form, key)
        if isinstance(answered, Unknown):
            raise outcome_unknown()
        if doubt := answered.doubt:
            if doubt.key_spent:
                await call.record(lambda now: calls.renew_key(now.charge(charge.id), "create", base_key, call.now()))
            is_renewed = call.charge(charge.id).provider_key("create") != base_key
            if (answered.is_busy or is_renewed) and await call.waited():
                return None
            raise outcome_unknown()
        if answered.reply.status != 200:
            if errors.is_refusal(answered.reply):
                failure = reading.read_failure({**answered.error, "message": "Stripe refused the request."})
                await call.record(lambda payment: calls.rejected(payment.charge(charge.id), "create", failure))
            return answered.raw
        if self._is_session:
            return await self._open_session(charge.id, own_mark, answered)
        return await self._start_intent(charge, key, answered)

    async def _start_intent(self, charge: Charge, key: str, answered: Answered) -> RawReply | None:
        """The first intent to be committed wins. Any other is a spare, and is never handed out."""
        payment_id = answered.read(reading.read_intent).payment_id or ""
        if answered.reply.replayed and await self._is_cancelled(payment_id):
            # The next attempt's key may replay the payment that took its place.
            await self._call.record(lambda payment: calls.supersede(payment.charge(charge.id)))
            return None
        events = rules.change_terms(charge, self._terms, self._digests)
        emails = self._emails if events else None
        events.append(charges.ChargeStarted(charge_id=charge.id, provider_payment_id=payment_id, provider_key=key))
        if self._confirms and not (answered.reply.replayed or emails):
            return await self._confirm(charge.id, events)
        if not await self._call.commit(events, charge.id, emails=emails) or answered.reply.replayed or self._confirms:
            return None  # a replay shows the intent as it was, so the next round reads it
        await self._call.require_permit("charges")
        return answered.raw

    async def _is_cancelled(self, payment_id: str) -> bool:
        """A replay shows the intent as it was made. A log that was lost since may have changed it and ended it."""
        found = await self._call.ask("GET", object_path("payment_intents", payment_id), Form())
        return found.reply.status == 200 and found.read(reading.read_intent).state == "canceled"

    async def _open_session(self, charge_id: str, own_mark: str, answered: Answered) -> RawReply | None:
        call, session = self._call, answered.read(reading.read_session)
        self._terms = self._terms.model_copy(update={"amount": session.amount, "currency": session.currency})
        opened = charges.SessionOpened(charge_id=charge_id, provider_session_id=session.session_id, mark=own_mark)
        while (charge := call.charge(charge_id)).phase == "requested":
            # Only its amount tells whether other code's payment is for this order.
            is_beaten = bool(rules.holders(call.payment, self._terms))
            opening = [*rules.change_terms(charge, self._terms, self._digests), opened]
            events = call_off(charge, "already_paid") if is_beaten else opening
            if not await call.commit(events, None if is_beaten else charge_id, emails=self._emails):
                if not await call.waited():
                    raise outcome_unknown("Other calls for this order keep coming first.")
                await call.reload()
                await call.recall_key()
            elif not is_beaten and not answered.reply.replayed:
                await call.require_permit("charges")
                return answered.raw
        if charge.session_id != session.session_id:
            with suppress(GuardError):  # a spare, whose expiry Stripe will announce under the order's id
                await mark_replaced(call, object_path("checkout/sessions", session.session_id))
        return None

    async def _repeat(self, charge: Charge) -> RawReply | None:
        """Starts from the stored object, and a fresh read of it."""
        call, was_dead = self._call, charge.is_dead
        found = await call.fetch(path_of(charge))
        if found.reply.status != 200:
            if call.may_have_moved_money and not self._rejection:
                raise outcome_unknown()
            return self._rejection or found.raw
        await record_object(call, charge.id, found)
        if call.charge(charge.id).phase == "succeeded" and isinstance(await call.read_refunds(charge.id), Unknown):
            raise outcome_unknown()
        charge = call.charge(charge.id)
        awaited = next((each for each in charge.forwards if each.provider_key == self._awaited_key), None)
        if (earlier := self._sender.earlier(charge) or awaited) and earlier.failure:
            return await self._answer(charge, decline_again(earlier, found), "reused", earlier)
        if charge.is_dead:
            return self._ended(charge, found) if was_dead else None
        if rules.is_unpaid(charge):
            return await self._go_on(charge, found)
        paid_with = reading.object_id(found.reply.body, "payment_method")
        method = call.form.get("payment_method")
        # An update since, such as of a receipt's address, hides the intent from every key but one whose card paid.
        has_price = (charge.terms.amount, charge.terms.currency) == (self._terms.amount, self._terms.currency)
        is_own = has_price and method is not None and method == paid_with and self._sender.earlier(charge)
        is_shown = is_own or rules.has_terms(charge, self._digests)
        if not (is_shown and rules.repeats_payment(charge, self._digests, method, paid_with, self._asked_at)):
            raise rules.in_use([charge])
        return await self._answer(charge, found.raw, "repeat")

    def _ended(self, charge: Charge, found: Answered) -> RawReply:
        """The caller's key stands for this object, and never makes a second."""
        if not self._confirms and rules.has_terms(charge, self._digests):
            self._call.outcome = "reused"
            return self._call.as_repeat(found.raw, is_replay=True)
        message = f"The payment that this Idempotency-Key made has ended unpaid ({charge.id}). Use a new key."
        raise GuardError(400, "payment_intent_unexpected_state", message)

    async def _go_on(self, charge: Charge, found: Answered) -> RawReply | None:
        call = self._call
        if not rules.has_terms(charge, self._digests) or charge.is_closing:
            if call.first_use:
                raise rules.in_use([charge])
            await replace(call, charge)
            return None
        if len(rules.holders(call.payment, self._terms)) > 1:
            return None
        if not self._confirms:
            return await self._hand_out(charge, found)
        last = charge.forwards[-1] if charge.forwards else None
        is_same_card = last is not None and last.digest == self._digests.call
        # Confirming again would begin the customer's challenge anew.
        if is_same_card and found.read(reading.read_intent).state == "requires_action":
            return await self._answer(charge, found.raw, "reused")
        if self._rejection:
            return self._rejection
        # A 503 would keep a job trying that has only ever hung up before its decline.
        if last and last.failure and is_same_card and rules.too_many_tries(charge, call.now()):
            return await self._answer(charge, decline_again(last, found), "reused", last)
        is_others = last and is_same_card and not self._sender.earlier(charge) and not self._sender.has_sent
        if last and is_others and rules.on_its_way(charge, call.now()) and await call.waited():
            self._awaited_key = last.provider_key
            return None
        return await self._confirm(charge.id, [])

    async def _hand_out(self, charge: Charge, found: Answered) -> RawReply | None:
        """Whoever confirms it later must find this call's payment method on it, and not an earlier call's."""
        call, method = self._call, self._call.form.only(*params.METHOD)
        attached = reading.object_id(found.reply.body, "payment_method")
        is_other = method.fields and method.fields != (("payment_method", attached),)
        if is_other and not (self._is_session or self._is_replay):
            found = await call.ask("POST", path_of(charge), call.form.only(*params.METHOD, "expand"))
            if found.reply.status != 200:
                return found.raw
        if answer := await self._answer(charge, found.raw, "reused"):
            await call.require_permit("charges")
        return answer

    async def _confirm(self, charge_id: str, first: list[PaymentEvent]) -> RawReply | None:
        answered = await self._sender.send(charge_id, first)
        if answered and answered.reply.status == 400:
            self._rejection = answered.raw  # it may only mean that an earlier call went through, so read first
            return None
        return answered.raw if answered else None

    async def _answer(
        self, charge: Charge, raw: RawReply, outcome: str, declined: Forward | None = None
    ) -> RawReply | None:
        """The commit ties the caller's key to the object, and shows that its terms have not changed since the read."""
        call = self._call
        if not await call.commit([], charge.id, declined.provider_key if declined else ""):
            return None
        if self._sender.is_unanswered or call.outcome == "replaced":
            return raw  # this very call made it
        call.outcome = outcome
        return call.as_repeat(raw, self._is_replay)
