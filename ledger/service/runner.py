"""Load, decide, append, and start again if someone else got there first."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple, TypeVar

import orjson
import structlog
from pydantic import BaseModel

from ledger.domain.events.operations import Mode
from ledger.domain.refusals import Code, Refusal
from ledger.domain.text import holds_email, stored_name
from ledger.metrics import KEYS_REUSED
from ledger.store.records import Append, AppendResult, Store, StoredAnswer, Write

logger = structlog.get_logger()

# Each lost race means that another writer won, so only a stampede on one stream gets this far.
MAX_RACES = 200

Result = TypeVar("Result")
AnyView = TypeVar("AnyView", bound=BaseModel)


class Caller(NamedTuple):
    """Who asks. With a key, asking again gives the first answer."""

    actor: str
    key: str | None = None
    fingerprint: bytes = b""

    @classmethod
    def with_key(cls, actor: str, key: str, path: str, body: object) -> "Caller":
        """`body` is parsed JSON, so that spacing and order make no difference."""
        meaning = orjson.dumps(["POST", path, body], option=orjson.OPT_SORT_KEYS)
        return cls(actor, key, sha256(meaning).digest())


class Answer(NamedTuple):
    status: int
    body: str
    location: str | None = None
    replayed: bool = False
    view: BaseModel | None = None  # what `body` was made from. Only the body is stored

    @classmethod
    def of(cls, status: int, view: BaseModel, location: str | None = None) -> "Answer":
        return cls(status, view.model_dump_json(), location, view=view)

    def view_as(self, kind: type[AnyView]) -> AnyView:
        """A replayed answer has only its stored body."""
        return self.view if isinstance(self.view, kind) else kind.model_validate_json(self.body)


class Plan(NamedTuple):
    """What a command would write and answer, if the streams are still as it read them."""

    writes: Sequence[Write]
    answer: Answer
    emails: Mapping[str, str] = {}
    # Given when the answer shows the time of its events, so that the log shows the same.
    at: datetime | None = None


def utc_now() -> datetime:
    return datetime.now(UTC)


async def until_won(attempt: Callable[[], Awaitable[Result | None]]) -> Result:
    """`attempt` reads, decides and appends, and returns None if another writer came first."""
    for _ in range(MAX_RACES):
        if (result := await attempt()) is not None:
            return result
    raise Refusal(Code.OVERLOADED, "Too many requests are changing the same thing. Send this one again.")


class CommandRunner:
    def __init__(
        self, store: Store, ledger_id: str, now: Callable[[], datetime] = utc_now, mode: Mode | None = None
    ) -> None:
        self.store = store
        self.ledger_id = ledger_id
        self.now = now
        self.mode = mode

    async def command(self, caller: Caller, plan: Callable[[], Awaitable[Plan]]) -> Answer:
        """Carries a command out once. `plan` reads and decides, and runs again after each lost race."""

        async def try_once() -> Answer | None:
            try:
                planned = await plan()
            except Refusal as refusal:
                # The state that refuses us may be our twin's doing.
                if not refusal.code.is_temporary and (first := await self.first_answer(caller)):
                    return first
                raise
            result = await self.attempt(caller, planned)
            if result == "appended":
                return planned.answer
            return await self.first_answer(caller) if result == "key_used" else None

        return await until_won(try_once)

    def attempt(self, caller: Caller, plan: Plan) -> Awaitable[AppendResult]:
        """One try at storing a plan with its answer. Unless the result is `appended`, nothing was stored."""
        if caller.key and holds_email(caller.key):
            return self._attempt_under_digest(caller, caller.key, plan)
        status, body, location, *_ = plan.answer
        stored = StoredAnswer(caller.key, caller.fingerprint, status, location, body) if caller.key else None
        return self.store.append(Append(plan.writes, caller.actor, plan.at or self.now(), stored, plan.emails))

    async def _attempt_under_digest(self, caller: Caller, key: str, plan: Plan) -> AppendResult:
        """Format 1 stored such a key as it came, and the append would not see that."""
        if await self.store.stored_answer(key):
            return "key_used"
        return await self.attempt(caller._replace(key=stored_name(self.ledger_id, key)), plan)

    async def first_answer(self, caller: Caller) -> Answer | None:
        stored = await self.store.stored_answer(caller.key) if caller.key else None
        if stored is None and caller.key and holds_email(caller.key):
            stored = await self.store.stored_answer(stored_name(self.ledger_id, caller.key))
        if stored is None:
            return None
        if stored.fingerprint != caller.fingerprint:
            KEYS_REUSED.inc()
            logger.error("idempotency_key_reused", code="idempotency_key_reused", actor=caller.actor)
            detail = (
                "This key was first sent with another request, and nothing was done now. Use one reference per "
                "order and one key per press of the button, and read the outcome at Location."
            )
            raise Refusal(Code.IDEMPOTENCY_KEY_REUSED, detail, **_first_sent_for(stored))
        return Answer(stored.status, stored.body, stored.location, replayed=True)


def _first_sent_for(stored: StoredAnswer) -> dict[str, str]:
    match (stored.location or "").split("/")[2:]:
        case ["charges", charge_id]:
            return {"charge": charge_id}
        case ["refunds", refund_id]:
            return {"charge": orjson.loads(stored.body)["charge"], "refund": refund_id}
    return {}
