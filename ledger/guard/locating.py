"""Finding the charge that a call names by the provider's id, and adopting a payment that the log lacks."""

from ledger.domain.observe.adoption import ObservedPayment, find_charge
from ledger.domain.payment import Charge
from ledger.domain.provider_states import PaymentReport
from ledger.guard.errors import GuardError, outcome_unknown
from ledger.guard.params import provider_id
from ledger.guard.run import GuardedCall
from ledger.payments.recording import record_observed
from ledger.providers.interface import Unknown
from ledger.restores.forgotten import hold_if_forgotten


async def known_charge(call: GuardedCall, some_id: str) -> Charge | None:
    """Its payment becomes the call's."""
    stream = await call.log.store.owner(some_id) if provider_id(some_id) else None
    if stream is None:
        return None
    call.payment = await call.log.load(stream)
    charge = call.payment.find(some_id)
    is_named = charge and some_id in (charge.provider_payment_id, charge.provider_charge_id, charge.session_id)
    return charge if is_named else None


async def read_unknown(call: GuardedCall, payment_id: str | None, charge_id: str | None) -> PaymentReport:
    is_id = provider_id(payment_id or charge_id)
    report = await call.provider.read_payment(payment_id, charge_id, call.context.timeout_seconds) if is_id else None
    if isinstance(report, Unknown):
        raise outcome_unknown("The payment could not be read, and nothing was sent.")
    if not isinstance(report, PaymentReport):
        raise GuardError(404, "resource_missing", "Stripe has no such payment.")
    await hold_if_forgotten(call.log, [report])
    return report


async def adopt(call: GuardedCall, report: PaymentReport) -> Charge | None:
    """None for a payment that has taken no money, and holds none."""
    observed = ObservedPayment(report, reference=call.rules.reference_among(dict(report.metadata)))
    call.payment = await record_observed(call.log, call.actor, observed)
    return find_charge(call.payment, report)
