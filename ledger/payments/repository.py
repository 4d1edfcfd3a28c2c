"""Payments, read from the log and written to it."""

from collections.abc import Awaitable, Iterable, Sequence
from datetime import datetime
from functools import cached_property
from hashlib import sha256
from itertools import filterfalse

from ledger.domain import ids, steps
from ledger.domain.events import PaymentEvent
from ledger.domain.evolve import evolve_all
from ledger.domain.payment import Charge, Payment
from ledger.domain.refusals import not_found
from ledger.domain.text import is_storable
from ledger.payments.loading import PaymentLoader
from ledger.service.runner import CommandRunner
from ledger.store.records import Write


def payment_write(
    payment: Payment, events: Sequence[PaymentEvent], now: datetime, actor: str | None = None
) -> tuple[Payment, Write]:
    """The payment after these events, and the write that stores them with its new ids and its work."""
    after = evolve_all(payment, events, now, actor)
    new_ids: set[str] = set()
    for charge in after.charges.changed_since(payment.charges):
        new_ids.update(filterfalse(payment.charges.find, charge.ids_since(payment.charges.get(charge.id))))
    return after, Write(payment.stream, payment.version, events, steps.lane(after), sorted(new_ids))


class PaymentRepository(CommandRunner):
    """Loads payments, and runs the commands that change them."""

    @cached_property
    def _loader(self) -> PaymentLoader:
        return PaymentLoader(self.store)

    async def load(self, stream: str) -> Payment:
        return await self._loader.load(stream)

    async def load_many(self, streams: Iterable[str]) -> dict[str, Payment]:
        return await self._loader.load_many(streams)

    async def find(self, some_id: str, kind: str = "charge") -> tuple[Payment, Charge]:
        """The charge that one of our ids or the provider's belongs to. Refuses if there is no such `kind`."""
        stream = await self.store.owner(some_id) if is_storable(some_id) else None
        if stream and ids.is_payment_stream(stream):
            payment = await self.load(stream)
            if charge := payment.find(some_id):
                return payment, charge
        raise not_found(kind)

    def payer_token(self, email: str) -> Awaitable[str]:
        return self.store.payer_token(self.email_digest(email))

    def email_digest(self, email: str) -> bytes:
        return sha256(f"{self.ledger_id}\0{email.strip().lower()}".encode()).digest()
