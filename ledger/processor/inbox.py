"""Acting on a provider's webhook: read the object that it names, and record what is new."""

from collections.abc import Callable

from ledger.domain.observe.adoption import ObservedPayment, find_charge
from ledger.domain.payment import Charge
from ledger.domain.provider_states import PaymentReport, ProviderWebhook
from ledger.domain.references import PLACEHOLDERS
from ledger.payments.recording import owner_of, record_observed
from ledger.processor.run import ACTOR, PaymentRun, ProcessorContext
from ledger.providers.interface import Unknown
from ledger.restores.forgotten import hold_if_forgotten

# Decides whether a payment that other code made is recorded, and under which reference.
Adoption = Callable[[PaymentReport], ObservedPayment]


def adoption_by_metadata(reference_key: str | None) -> Adoption:
    """The reference is under the key that the shop names or, by default, under one of the usual two."""
    keys = (reference_key,) if reference_key else ("order_id", "reference")

    def adoption(report: PaymentReport) -> ObservedPayment:
        metadata = dict(report.metadata)
        values = (metadata.get(key, "").strip() for key in keys)
        return ObservedPayment(report, reference=next((value for value in values if value not in PLACEHOLDERS), None))

    return adoption


async def follow_notice(context: ProcessorContext, notice: ProviderWebhook, adoption: Adoption | None = None) -> bool:
    """False means that the provider gave no verdict, and the notice must be followed again."""
    log = context.log
    stream = await owner_of(log, notice.payment_id, notice.charge_id)
    if stream is None:
        if adoption is None and notice.ledger_id != log.ledger_id:
            return True
        return await _adopt_unknown(context, notice, adoption)

    payment = await log.load(stream)
    charge = payment.find(notice.payment_id) or payment.find(notice.charge_id)
    if charge is None:
        return True
    run = PaymentRun(context, payment)
    if charge.phase == "succeeded":
        return not await _look_at_topic(run, charge, notice)
    if isinstance(await run.look_at_everything(charge.id), Unknown):
        return False
    return not (_tells_of_a_return(notice) and run.charge(charge.id).is_open)


def _tells_of_a_return(notice: ProviderWebhook) -> bool:
    """Such news waits until its payment has a known end, since nothing polls for returns after a success."""
    return notice.topic in ("refunds", "disputes")


async def _look_at_topic(run: PaymentRun, charge: Charge, notice: ProviderWebhook) -> Unknown | None:
    if notice.topic == "refunds":
        return await run.look_at_refunds(charge.id)
    if notice.topic == "disputes":
        return await run.look_at_disputes(charge.id)
    return None  # a success is final, so no news of the payment itself is worth a call


async def _adopt_unknown(context: ProcessorContext, notice: ProviderWebhook, adoption: Adoption | None) -> bool:
    """A payment of ours that a restore made us forget, or one that other code made."""
    report = await context.provider.look(notice.payment_id, notice.charge_id, context.timeout_seconds)
    if not isinstance(report, PaymentReport):
        return not isinstance(report, Unknown)
    await hold_if_forgotten(context.log, [report])
    ours = report.mark is not None and report.mark.ledger_id == context.log.ledger_id
    observed = ObservedPayment(report) if ours else adoption(report) if adoption else None
    if observed is None:
        return True
    payment = await record_observed(context.log, ACTOR, observed)
    charge = find_charge(payment, report)
    if charge is None or charge.phase != "succeeded":
        return not (_tells_of_a_return(notice) and report.state == "unrecognised")
    run = PaymentRun(context, payment)
    return not (await run.look_at_refunds(charge.id) or await run.look_at_disputes(charge.id))
