"""One guarded call: its key, what it commits, and what it sends.

Any number of calls for the same order may overlap, on any instances, and any may stop at any line.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from ledger.domain import ids
from ledger.domain.events import PaymentEvent
from ledger.domain.events.operations import Scope
from ledger.domain.payment import Payment
from ledger.domain.refusals import Refusal
from ledger.guard.errors import GuardError, outcome_unknown, unreadable
from ledger.guard.forms import Form
from ledger.guard.params import GuardRules
from ledger.payments.commands import FindTwins
from ledger.payments.repository import payment_write
from ledger.processor.run import PaymentRun, ProcessorContext
from ledger.providers.interface import Unknown
from ledger.providers.lists import Sleep
from ledger.providers.stripe import errors, reading
from ledger.providers.stripe.transport import FORM, Forwarder, Json, RawReply, RawRequest, Reply, reply_of
from ledger.refund_limits.streams import RefundLimits
from ledger.store.records import Append, StoredAnswer, Write

Report = TypeVar("Report")

# Each round ends in an answer unless another caller, a browser or the worker came first.
_MAX_ROUNDS = 20
_WAITS_SECONDS = (0.1, 0.2, 0.4, 0.8, 1.6)
_MAX_KEY = 255


@dataclass(frozen=True, slots=True)
class GuardContext:
    """All that the guard touches outside itself."""

    processor: ProcessorContext
    stripe: Forwarder
    rules: GuardRules
    wait: Sleep
    find_twins: FindTwins


class Answered(NamedTuple):
    """Stripe's answer: as it came, and as read."""

    raw: RawReply
    reply: Reply

    @property
    def error(self) -> Json:
        return errors.error_of(self.reply)

    @property
    def is_busy(self) -> bool:
        """Another call has the key or the object, and this one did not run."""
        return self.error.get("code") in ("idempotency_key_in_use", "lock_timeout")

    @property
    def doubt(self) -> Unknown | None:
        """None if the answer says what became of this call."""
        if self.error.get("type") == "idempotency_error" and not self.is_busy:
            return Unknown("key_reused", key_spent=True)
        is_clear = self.reply.status == 200 or self.reply.status in (401, 403, 429) or errors.is_refusal(self.reply)
        return None if is_clear and not self.is_busy else errors.no_verdict(self.reply)

    def read(self, read: Callable[[Json], Report]) -> Report:
        try:
            return read(self.reply.body)
        except reading.Unreadable:
            raise outcome_unknown("Stripe's answer could not be read.") from None


async def require_running(context: GuardContext, scope: Scope) -> None:
    if (await context.processor.controls()).stops(scope):
        raise paused(scope)


def paused(scope: Scope) -> GuardError:
    return GuardError(
        503, "paused", f"{scope.capitalize()} are paused, and this call was not sent. Send it again later."
    )


class GuardedCall(PaymentRun):
    def __init__(
        self, context: GuardContext, actor: str, request: RawRequest, form: Form, limits: RefundLimits | None
    ) -> None:
        super().__init__(context.processor, Payment(""), actor)
        self.guard, self.rules, self.log = context, context.rules, context.processor.log
        self.request, self.form, self.limits = request, form, limits
        key = request.headers.get("idempotency-key")
        if key and len(key) > _MAX_KEY:
            raise unreadable("Idempotency-Key", f"must be at most {_MAX_KEY} characters")
        self.caller_key = ids.derive("guard", self.log.ledger_id, key) if key else None
        self.fingerprint = self.rules.digest(request.path, form)
        # What the caller's key was first used for: `location` is the charge or refund.
        self.first_use: StoredAnswer | None = None
        self.outcome = "guarded"
        self.may_have_moved_money = False
        self._waits = iter(_WAITS_SECONDS)

    async def in_rounds(self, one_round: Callable[[], Awaitable[RawReply | None]]) -> RawReply:
        """`one_round` returns None when the payment must be read and judged again."""
        for _ in range(_MAX_ROUNDS):
            if answer := await one_round():
                return answer
            await self.reload()
            if self.first_use is None:  # what changed may be a twin's doing
                await self.recall_key()
        raise outcome_unknown("Other calls for this order keep coming first.")

    async def waited(self) -> bool:
        """False once this call has waited long enough for others."""
        if (seconds := next(self._waits, None)) is not None:
            await self.guard.wait(seconds)
        return seconds is not None

    async def recall_key(self) -> None:
        self.first_use = await self.log.store.stored_answer(self.caller_key) if self.caller_key else None
        if self.first_use and self.first_use.fingerprint != self.fingerprint.encode():
            message = "This Idempotency-Key was first sent with other parameters. Use a new key for a new request."
            raise GuardError(400, "idempotency_key_reused", message)

    async def commit(
        self,
        events: Sequence[PaymentEvent],
        subject_id: str | None = None,
        provider_key: str = "",
        emails: Mapping[str, str] | None = None,
        unchanged: Payment | None = None,
        beside: Sequence[Write] = (),
    ) -> bool:
        """False if the payment has changed. With `subject_id`, the caller's key comes to stand for that, for ever."""
        now, use = self.now(), None
        if subject_id and self.caller_key and self.first_use is None:
            use = StoredAnswer(self.caller_key, self.fingerprint.encode(), 200, subject_id, provider_key)
        after, write = payment_write(self.payment, events, now, self.actor)
        writes = [write, *beside]
        if unchanged and unchanged.stream != write.stream:
            writes.append(Write(unchanged.stream, unchanged.version))
        result = await self.log.store.append(Append(writes, self.actor, now, use, emails or {}))
        if result == "appended":
            self.payment, self.first_use = after, self.first_use or use
        return result == "appended"

    async def require_permit(self, scope: Scope) -> None:
        """After a commit, which may itself have begun a hold that the cached controls do not show yet."""
        if await self.log.store.holds.read():
            raise paused(scope)
        await require_running(self.guard, scope)

    async def send(self, method: str, path: str, form: Form, key: str | None = None) -> Answered | Unknown:
        """In the caller's API version."""
        headers = {name: value for name, value in self.request.headers.items() if name != "idempotency-key"}
        headers |= {"content-type": FORM} | ({"idempotency-key": key} if key else {})
        query, body = (form.encode(), b"") if method == "GET" else (b"", form.encode())
        raw = await self.guard.stripe.forward(
            RawRequest(method, path, query, body, headers), self.context.timeout_seconds
        )
        if isinstance(raw, Unknown):
            return raw
        return reply if isinstance(reply := reply_of(raw), Unknown) else Answered(raw, reply)

    async def send_as_asked(self, form: Form) -> Answered:
        """Under the caller's own key, for what Stripe itself does only once."""
        answered = await self.send("POST", self.request.path, form, self.request.headers.get("idempotency-key"))
        if isinstance(answered, Unknown) or answered.reply.status >= 500:
            raise outcome_unknown()
        return answered

    async def ask(self, method: str, path: str, form: Form) -> Answered:
        """For a call that moves no money. Raises unless the answer is clear."""
        answered = await self.send(method, path, form)
        if isinstance(answered, Unknown) or answered.doubt:
            raise outcome_unknown()
        return answered

    async def fetch(self, path: str) -> Answered:
        """The object as it stands, with what the caller wanted expanded."""
        return await self.ask("GET", path, self.form.only("expand"))

    async def record_if_possible(self, recording: Awaitable[object]) -> None:
        """Stripe's verdict is worth passing on with the database away. The work row has the worker read it later."""
        try:
            await recording
        except Refusal as refusal:
            if not refusal.code.is_temporary:
                raise

    def as_repeat(self, raw: RawReply, is_replay: bool) -> RawReply:
        replayed = {"idempotent-replayed": "true"} if is_replay else {}
        return raw._replace(headers={**raw.headers, "onceledger-repeat": "true", **replayed})
