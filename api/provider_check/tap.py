"""Listens to the calls that a check causes, and loses an answer when told to."""

from ledger.providers.interface import Permit, Unknown, Withheld
from ledger.providers.stripe.transport import Reply, Request, Transport


class Tap:
    """A `Transport` around the real one."""

    def __init__(self) -> None:
        self.outcomes: list[Reply | Unknown] = []
        self.to_drop: str | None = None  # the next POST whose path ends so
        self._transport: Transport

    def wrap(self, transport: Transport) -> Transport:
        self._transport = transport
        return self

    async def send(
        self, request: Request, timeout_seconds: float, permit: Permit | None = None
    ) -> Reply | Unknown | Withheld:
        outcome = await self._transport.send(request, timeout_seconds, permit)
        if not isinstance(outcome, Withheld):
            self.outcomes.append(outcome)
        is_wanted = self.to_drop and request.method == "POST" and request.path.endswith(self.to_drop)
        if is_wanted and isinstance(outcome, Reply) and outcome.status == 200:
            self.to_drop = None
            return Unknown("connection_lost")
        return outcome
