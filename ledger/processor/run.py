"""One worker's run on one payment: reading from the provider, and recording what it finds.

Any number of runs on the same payment may overlap, and any may stop at any line.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import partial

from ledger.controls.rules import PROVIDER_TIMEOUT_FLAG, Controls
from ledger.domain.events.operations import Scope
from ledger.domain.observe.adoption import ObservedPayment
from ledger.domain.observe.charges import observe_paid_again, observe_payment, observe_unpaid
from ledger.domain.observe.disputes import observe_disputes
from ledger.domain.observe.following import follow
from ledger.domain.observe.guarded import end_failed_session, observe_card, observe_session
from ledger.domain.observe.refunds import in_observing_order, observe_refunds
from ledger.domain.payment import Charge, Payment
from ledger.domain.provider_states import PaymentReport, RefundReport, SessionReport
from ledger.domain.values import Failure
from ledger.payments.recording import Observation, record, record_observed, try_to_record
from ledger.payments.repository import PaymentRepository
from ledger.providers.interface import Permit, Provider, ProviderRejected, Unknown
from ledger.restores.forgotten import hold_if_refund_forgotten
from ledger.service.runner import MAX_RACES

ACTOR = "processor"

# Why a `read_` method recorded nothing. Each returns None once the log has what the provider said.
ReadFailure = ProviderRejected | Unknown
NOT_PAID = "charge_not_paid"

# A payment read or written this recently is not read again before a call.
_JUST_NOW = timedelta(seconds=1)
_REFUNDS_AN_APPEND = 25


class WaitReason(Enum):
    """Why a step cannot go on."""

    RETRY = auto()  # the provider gave no verdict
    POLL = auto()  # the provider, the customer or a person has the next word
    PAUSE = auto()


@dataclass(frozen=True, slots=True)
class ProcessorContext:
    """All that the processor touches outside itself."""

    log: PaymentRepository
    provider: Provider
    controls: Callable[[], Awaitable[Controls]]
    timeout_seconds: float


class PaymentRun:
    def __init__(self, context: ProcessorContext, payment: Payment, actor: str = ACTOR) -> None:
        self.context = context
        self.actor = actor
        self.provider = context.provider
        self.now = context.log.now
        self.payment = payment
        self._current_at = self.now()
        # Charges whose state at the provider this run has just learnt.
        self.up_to_date: set[str] = set()

    def charge(self, charge_id: str) -> Charge:
        return self.payment.charge(charge_id)

    async def reload(self) -> None:
        self._current_at = self.now()
        self.payment = await self.context.log.load(self.payment.stream)

    async def record(self, observe: Observation) -> None:
        began, before = self.now(), self.payment
        self.payment = await record(self.context.log, self.actor, before, observe)
        if self.payment is not before:
            self._current_at = began

    async def record_report(self, charge_id: str, report: PaymentReport) -> None:
        await self.record(lambda payment: observe_payment(payment, charge_id, report))
        self.up_to_date.add(charge_id)

    async def record_refunds(self, charge_id: str, *reports: RefundReport) -> None:
        """A few at a time, so that a charge with thousands holds neither the loop nor the log's lock for long."""
        ledger_id, now = self.context.log.ledger_id, self.now()
        ordered = in_observing_order(self.charge(charge_id), reports)
        for first in range(0, len(ordered), _REFUNDS_AN_APPEND):
            page = ordered[first : first + _REFUNDS_AN_APPEND]
            await self.record(partial(observe_refunds, charge_id=charge_id, reports=page, ledger_id=ledger_id, now=now))

    async def timeout_seconds(self, charge: Charge) -> float:
        """A flagged timeout holds until a call goes unanswered, so that a bad one cannot strand a charge."""
        configured = self.context.timeout_seconds
        flagged = dict(charge.flags).get(PROVIDER_TIMEOUT_FLAG)
        if flagged is None or charge.unanswered_calls or not charge.is_open:
            return configured
        return min(float(flagged), (await self.context.controls()).longest_timeout_seconds(configured))

    def permit(self, scope: Scope, until: datetime | None, always_reread: bool = False) -> Permit:
        """Lets a call go only while nothing that it was decided on has changed."""
        decided_at_version = self.payment.version

        async def may_go() -> bool:
            if always_reread or abs(self.now() - self._current_at) > _JUST_NOW:
                await self.reload()
            paused = await self.is_paused(scope)
            return not paused and self.payment.version == decided_at_version and not (until and self.now() >= until)

        return may_go

    async def is_paused(self, scope: Scope) -> bool:
        return (await self.context.controls()).stops(scope)

    async def read_payment(self, charge_id: str) -> ReadFailure | None:
        if (charge := self.charge(charge_id)).merged_into:
            return None
        if charge.awaits_session:
            failure = await self._read_session(charge)
            if (charge := self.charge(charge_id)).awaits_session:
                return failure
        report = await self.provider.read_payment(
            charge.provider_payment_id, charge.provider_charge_id, self.context.timeout_seconds
        )
        if not isinstance(report, PaymentReport):
            return report
        if charge.phase == "succeeded" or charge.is_imported:
            await self.record(lambda payment: observe_paid_again(payment, payment.charge(charge_id), report))
            # It may prove to be the same payment as a charge in another stream.
            await record_observed(self.context.log, self.actor, ObservedPayment(report))
            await self.reload()
            # If that one is still open, the two are not merged yet and this one needs the news too.
            await self.record(lambda payment: follow(payment.charge(charge_id), report))
            self.up_to_date.add(charge_id)
        else:
            await self.record_report(charge_id, report)
        if charge.session_id:
            await self.record(lambda payment: end_failed_session(payment.charge(charge_id), report))
        if charge.guard and report.state == "succeeded":
            await self.record(lambda payment: observe_card(payment.charge(charge_id), report))
        return await self._check_paid(charge, report) if charge.phase == "succeeded" else None

    async def read_refunds(self, charge_id: str) -> Unknown | None:
        if isinstance(outcome := await self._learn_ids(charge_id), Unknown):
            return outcome
        if self.charge(charge_id).merged_into:
            return None
        reports = await self.provider.list_refunds(self.charge(charge_id), self.context.timeout_seconds)
        if isinstance(reports, Unknown):
            return reports
        await hold_if_refund_forgotten(self.context.log, self.payment, reports)
        await self.record_refunds(charge_id, *reports)
        return None

    async def read_disputes(self, charge_id: str) -> Unknown | None:
        """Disputes can go back and forth, so a read that lost a race is thrown away and made again."""
        if isinstance(outcome := await self._learn_ids(charge_id), Unknown):
            return outcome
        for _ in range(MAX_RACES):
            await self.reload()
            if (charge := self.charge(charge_id)).merged_into:
                return None
            reports = await self.provider.list_disputes(charge, self.context.timeout_seconds)
            if isinstance(reports, Unknown):
                return reports
            events = observe_disputes(charge, reports)
            if recorded := await try_to_record(self.context.log, self.actor, self.payment, events):
                self.payment = recorded
                return None
        return Unknown("overloaded")

    async def read_refunds_and_disputes(self, charge_id: str) -> Unknown | None:
        outcome = await self.read_refunds(charge_id)
        return outcome if isinstance(outcome, Unknown) else await self.read_disputes(charge_id)

    async def read_everything(self, charge_id: str) -> ReadFailure | None:
        outcome = await self.read_payment(charge_id)
        if isinstance(outcome, ReadFailure) or self.charge(charge_id).phase != "succeeded":
            return outcome
        return await self.read_refunds_and_disputes(charge_id)

    async def _read_session(self, charge: Charge) -> ReadFailure | None:
        report = await self.provider.read_session(charge.session_id or "", self.context.timeout_seconds)
        if not isinstance(report, SessionReport):
            return report
        await self.record(lambda payment: observe_session(payment.charge(charge.id), report))
        return None

    async def _check_paid(self, before: Charge, report: PaymentReport) -> ProviderRejected | None:
        """The log may have only an export's word for it. Refuses while the provider has yet to say either way."""
        if report.state == "succeeded" or report.has_failed:
            await self.record(lambda payment: observe_unpaid(payment.charge(before.id), before, report))
            return None
        message = f"The provider does not show {before.id} as paid: its status is {report.provider_status!r}."
        return ProviderRejected(Failure(code=NOT_PAID, message=message))

    async def _learn_ids(self, charge_id: str) -> ReadFailure | None:
        """A payment known by one id may be on record under the other too, and its refunds must be booked once."""
        charge = self.charge(charge_id)
        if charge_id in self.up_to_date or bool(charge.provider_payment_id) == bool(charge.provider_charge_id):
            return None
        return await self.read_payment(charge_id)
