"""A made-up year of a shop's trade, as the appends that the service would make. The same size gives the same year."""

import heapq
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from hashlib import sha256
from itertools import count
from random import Random
from typing import NamedTuple

from ledger.domain import ids
from ledger.domain.events import PaymentEvent, charges
from ledger.domain.events import refunds as refund_events
from ledger.domain.events.base import Event
from ledger.domain.events.disputes import DisputeRecorded
from ledger.domain.evolve import evolve_all
from ledger.domain.payment import Payment
from ledger.domain.values import Card, Failure, Terms
from ledger.payments.views import charge_view, refund_view
from ledger.service.runner import Caller
from ledger.service.views import View
from ledger.store.records import StoredAnswer

LEDGER_ID = "ldg_" + sha256(b"big ledger").hexdigest()[:24]
YEAR = timedelta(days=365)
ORDERS_PER_CUSTOMER = 5

# Shares of all orders.
_UNANSWERED, _DECLINED, _REFUNDED, _DISPUTED, _DUPLICATED = 0.002, 0.04, 0.03, 0.001, 0.003

_CURRENCIES = ("USD",) * 6 + ("EUR", "EUR", "ZAR", "JPY")
_BRANDS = ("visa", "visa", "mastercard", "amex")
_GOODS = ("Monthly plan", "Annual plan", "Gift card", "Starter kit", "Spare parts", "Café blend, 1 kg")
_NO_FUNDS = Failure(code="card_declined", message="The card has insufficient funds.", decline_code="insufficient_funds")
_A_CALL = timedelta(milliseconds=350)


class Customer(NamedTuple):
    id: str
    email: str
    payer: str
    provider_customer: str
    payment_method: str
    currency: str
    card: Card


class Entry(NamedTuple):
    """One append of one event."""

    at: datetime
    stream: str
    version: int
    event: Event
    actor: str
    ids: Sequence[str] = ()
    answer: StoredAnswer | None = None


def customer_count(size: int) -> int:
    return size // ORDERS_PER_CUSTOMER + 1


def customer(number: int) -> Customer:
    noise = sha256(b"customer %d" % number).hexdigest()
    pick = int(noise[:8], 16)
    return Customer(
        id=f"c-{number}",
        email=f"customer-{number}@example.com",
        payer=f"pyr_{noise[:24]}",
        provider_customer=f"cus_{noise[24:38]}",
        payment_method=f"pm_{noise[38:62]}",
        currency=_CURRENCIES[pick % len(_CURRENCIES)],
        card=Card(brand=_BRANDS[pick % 997 % len(_BRANDS)], last4=f"{pick % 9973:04}", fingerprint=noise[48:]),
    )


def entries(size: int, end: datetime) -> Iterator[Entry]:
    """`size` charges in the year before `end`, in the order of time. Nothing is left pending."""
    rng, tie_breaker = Random(size), count()
    waiting: list[tuple[datetime, int, Entry]] = []
    last_order = end - timedelta(hours=1)
    made = 0
    for number in count(1):
        if made == size:
            break
        at = last_order - YEAR * (1 - (made + rng.random()) / size)
        while waiting and waiting[0][0] <= at:
            yield heapq.heappop(waiting)[2]
        order = _Order(rng, customer(rng.randrange(customer_count(size))), f"order-{number}", at)
        order.play(room=size - made, until=last_order)
        made += order.charges
        for entry in order.entries:
            heapq.heappush(waiting, (entry.at, next(tie_breaker), entry))
    yield from (entry for _, _, entry in sorted(waiting))


class _Order:
    def __init__(self, rng: Random, buyer: Customer, reference: str, at: datetime) -> None:
        self.entries: list[Entry] = []
        self.charges = 0
        self._rng, self._buyer, self._at = rng, buyer, at
        self._request = {
            "amount": int(rng.lognormvariate(3.4, 0.9)) * 100 + 99,
            "currency": buyer.currency,
            "customer": buyer.id,
            "provider_customer": buyer.provider_customer,
            "payment_method": buyer.payment_method,
            "description": rng.choice(_GOODS),
        }
        self._terms = Terms(**self._request, payer=buyer.payer)
        self._begin(reference)

    def play(self, room: int, until: datetime) -> None:
        """Makes at most `room` charges."""
        declined = self._rng.random() < _DECLINED
        charge_id = self._charge(1, declined)
        if declined:
            if room > 1 and self._rng.random() < 0.6:
                self._at += timedelta(seconds=self._rng.uniform(20, 300))
                self._charge(2)
            return
        fate = self._rng.random()
        if fate < _DUPLICATED and room > 1:
            self._duplicate()
        elif fate > 1 - _REFUNDED - _DISPUTED:
            self._at += timedelta(days=self._rng.uniform(0.01, 20))
            if self._at < until:
                (self._dispute if fate > 1 - _DISPUTED else self._refund)(charge_id)

    def _begin(self, reference: str, stream: str | None = None) -> None:
        self._reference, self._stream = reference, stream or ids.payment_stream(reference)
        self._events: list[PaymentEvent] = []

    def _charge(self, attempt: int, declined: bool = False) -> str:
        self.charges += 1
        reference, terms, card = self._reference, self._terms, self._buyer.card
        charge_id = ids.charge_id(LEDGER_ID, reference, attempt)
        requested = charges.ChargeRequested(charge_id=charge_id, reference=reference, attempt=attempt, terms=terms)
        payment = self._payment_after(requested)
        body = self._request | {"reference": reference, "email": self._buyer.email}
        view = charge_view(payment, payment.charge(charge_id), "sandbox")
        self._add(requested, "shop", [charge_id], self._answer("/v1/charges", body, view, f"/v1/charges/{charge_id}"))

        intent, key = self._provider_id("pi"), ids.provider_key(charge_id, "confirm")
        self._add(
            charges.ChargeStarted(charge_id=charge_id, provider_payment_id=intent, provider_key=key), new=[intent]
        )
        if self._rng.random() < _UNANSWERED:
            self._add(charges.ProviderCallUnanswered(charge_id=charge_id, operation="confirm", cause="timeout"))
        if declined:
            self._add(charges.ChargeDeclined(charge_id=charge_id, failure=_NO_FUNDS, card=card))
            self._add(charges.ChargeFailed(charge_id=charge_id, failure=_NO_FUNDS))
            return charge_id
        succeeded = charges.ChargeSucceeded(
            charge_id=charge_id,
            amount=terms.amount,
            currency=terms.currency,
            provider_charge_id=(provider_id := self._provider_id("ch")),
            card=card,
            provider_time=self._at,
        )
        self._add(succeeded, new=[provider_id])
        return charge_id

    def _duplicate(self) -> None:
        """One of each confidence: other code charged the order, or the payer, or the shop sent a second reference."""
        self._at += timedelta(seconds=self._rng.uniform(2, 90))
        confidence = self._rng.choice(("certain", "likely", "possible"))
        if confidence == "possible":
            self._begin(f"{self._reference}-again")
            self._charge(1)
            return
        self.charges += 1
        intent, provider_id = self._provider_id("pi"), self._provider_id("ch")
        if confidence == "likely":
            self._begin(self._reference, ids.unreferenced_stream(provider_id))
        imported = charges.ChargeImported(
            charge_id=ids.imported_charge_id(LEDGER_ID, provider_id),
            reference=self._reference if confidence == "certain" else None,
            terms=self._terms.model_copy(update={"customer": None}),
            provider_payment_id=intent,
            provider_charge_id=provider_id,
            card=self._buyer.card,
            source="provider",
            provider_time=self._at,
        )
        self._add(imported, new=[imported.charge_id, intent, provider_id])

    def _refund(self, charge_id: str) -> None:
        amount, currency = self._terms.amount // self._rng.choice((1, 1, 2)), self._terms.currency
        key = f"{self._reference}-refund"
        named = {"charge_id": charge_id, "refund_id": (refund_id := ids.keyed_refund_id(charge_id, key))}
        body = {"amount": amount, "reason": "requested_by_customer"}
        requested = refund_events.RefundRequested(**named, **body, currency=currency)
        charge = self._payment_after(requested).charge(charge_id)
        view = refund_view(charge, charge.refund(refund_id))
        answer = self._answer(f"/v1/charges/{charge_id}/refunds", body, view, f"/v1/refunds/{refund_id}", key)
        self._add(requested, "agent-1", [refund_id], answer)
        self._add(refund_events.RefundStarted(**named, provider_key=ids.provider_key(refund_id, "refund")))
        refunded = refund_events.ChargeRefunded(
            **named,
            provider_refund_id=self._provider_id("re"),
            amount=amount,
            currency=currency,
            provider_time=self._at,
        )
        self._add(refunded, new=[refunded.provider_refund_id])

    def _dispute(self, charge_id: str) -> None:
        disputed = DisputeRecorded(
            charge_id=charge_id,
            dispute_id=self._provider_id("dp"),
            amount=self._terms.amount,
            currency=self._terms.currency,
            status="needs_response",
            reason="fraudulent",
            funds_withdrawn=True,
            charge_refundable=False,
            provider_time=self._at,
        )
        self._add(disputed, new=[disputed.dispute_id])

    def _payment_after(self, event: PaymentEvent) -> Payment:
        return evolve_all(Payment(self._stream), [*self._events, event], self._at, "agent-1")

    def _answer(self, path: str, body: object, view: View, location: str, key: str | None = None) -> StoredAnswer:
        key = key or f"{self._reference}-press-{self.charges}"
        fingerprint = Caller.with_key("", key, path, body).fingerprint
        return StoredAnswer(key, fingerprint, 202, location, view.model_dump_json())

    def _provider_id(self, prefix: str) -> str:
        return f"{prefix}_{self._rng.getrandbits(96):024x}"

    def _add(
        self, event: PaymentEvent, actor: str = "processor", new: Sequence[str] = (), answer: StoredAnswer | None = None
    ) -> None:
        self._events.append(event)
        self.entries.append(Entry(self._at, self._stream, len(self._events), event, actor, new, answer))
        self._at += _A_CALL
