"""How a stream's events become its state. Every kind of stream is read through here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ledger.domain.events.base import Event
from ledger.service.runner import until_won, utc_now
from ledger.store.batching import MAX_BATCH
from ledger.store.records import Append, Recorded, Store, Write

State = TypeVar("State")


@dataclass(frozen=True)
class Aggregate(Generic[State]):
    empty: Callable[[str], State]  # the state of the named stream before its first event
    evolve: Callable[[State, Any, Recorded], State]  # given each event both decoded and as it is stored

    def fold(self, state: State, history: Iterable[Recorded]) -> State:
        for recorded in history:
            state = self.evolve(state, recorded.decode(), recorded)
        return state

    async def load(self, store: Store, stream: str) -> State:
        return self.fold(self.empty(stream), await store.read_stream(stream))

    async def load_many(self, store: Store, streams: Iterable[str]) -> dict[str, State]:
        names, states = list(dict.fromkeys(streams)), {}
        for start in range(0, len(names), MAX_BATCH):
            batch = names[start : start + MAX_BATCH]
            for name, history in zip(batch, await store.read_streams(batch), strict=True):
                states[name] = self.fold(self.empty(name), history)
        return states

    async def change(self, store: Store, stream: str, actor: str, decide: Callable[[State], Sequence[Event]]) -> State:
        """For a change that has no idempotency key. Appends what `decide` gives, and returns the state after it."""

        async def try_once() -> Sequence[Recorded] | None:
            history = await store.read_stream(stream)
            if not (events := decide(self.fold(self.empty(stream), history))):
                return history
            result = await store.append(Append([Write(stream, len(history), events)], actor, utc_now()))
            return await store.read_stream(stream) if result == "appended" else None

        return self.fold(self.empty(stream), await until_won(try_once))
