"""Acting on a provider's webhook: read the object that it names, and record what is new."""

from collections.abc import Callable
from random import Random

from ledger.domain.observe.adoption import ObservedPayment, find_charge
from ledger.domain.provider_states import PaymentReport, ProviderWebhook
from ledger.domain.references import OWN_REFERENCE_KEY, PLACEHOLDERS, USUAL_REFERENCE_KEYS
from ledger.domain.steps import Lane
from ledger.payments.recording import owner_of, record_observed
from ledger.processor import backoff
from ledger.processor.run import ACTOR, PaymentRun, ProcessorContext
from ledger.providers.interface import Unknown
from ledger.restores.forgotten import hold_if_forgotten
from ledger.store.records import Lease, Release

# Such news waits until its payment has a known end, since nothing polls for it after a success.
_AFTER_SUCCESS = ("refunds", "disputes")

# Decides whether a payment that other code made is recorded, and under which reference.
Adoption = Callable[[PaymentReport], ObservedPayment]


def adoption_by_metadata(reference_key: str | None) -> Adoption:
    """The reference is under the key that the shop names or, by default, under one of the usual two."""
    keys = (OWN_REFERENCE_KEY, *((reference_key,) if reference_key else USUAL_REFERENCE_KEYS))

    def adoption(report: PaymentReport) -> ObservedPayment:
        metadata = dict(report.metadata)
        values = (metadata.get(key, "").strip() for key in keys)
        return ObservedPayment(report, reference=next((value for value in values if value not in PLACEHOLDERS), None))

    return adoption


async def process_webhook(
    context: ProcessorContext,
    lease: Lease,
    webhook: ProviderWebhook | None,
    adoption: Adoption | None,
    rng: Random,
    lane: Lane = "lookups",
) -> None:
    """`webhook` is None if a restore has lost it since it was leased."""
    done = webhook is None or await follow_webhook(context, webhook, adoption)
    delay = backoff.retry_seconds(lease.tries, rng)
    await context.log.store.release(Release(lease.subject, 0, None if done else lane, delay, lease.tries + 1))


async def follow_webhook(context: ProcessorContext, webhook: ProviderWebhook, adoption: Adoption | None) -> bool:
    """Whether it is done with. If not, the provider gave no verdict, and the webhook must be followed again."""
    log = context.log
    session_id = webhook.object_id if webhook.topic == "payment" and webhook.ledger_id else None
    stream = await owner_of(log, webhook.payment_id, webhook.charge_id, session_id)
    if stream is None:
        names_payment = webhook.payment_id or webhook.charge_id
        # An outside refund or a dispute bears no tag, and may be of a payment of ours that the log has yet to learn of.
        may_be_ours = webhook.ledger_id == log.ledger_id or (not webhook.ledger_id and webhook.topic in _AFTER_SUCCESS)
        if not names_payment or not (adoption or may_be_ours):
            return True
        return await _adopt_unknown(context, webhook, adoption)

    payment = await log.load(stream)
    charge = payment.find(webhook.payment_id) or payment.find(webhook.charge_id) or payment.find(session_id)
    if charge is None:
        return True
    run = PaymentRun(context, payment)
    if charge.phase == "succeeded" and not charge.amount_reversed:
        # A success that stands is final, so no news of the payment itself is worth a call.
        read = run.read_refunds if webhook.topic == "refunds" else run.read_disputes
        return webhook.topic not in _AFTER_SUCCESS or not isinstance(await read(charge.id), Unknown)
    if isinstance(await run.read_everything(charge.id), Unknown):
        return False
    return not (webhook.topic in _AFTER_SUCCESS and run.charge(charge.id).is_open)


async def _adopt_unknown(context: ProcessorContext, webhook: ProviderWebhook, adoption: Adoption | None) -> bool:
    """A payment of ours that a restore made us forget, or one that other code made."""
    report = await context.provider.read_payment(webhook.payment_id, webhook.charge_id, context.timeout_seconds)
    if not isinstance(report, PaymentReport):
        return not isinstance(report, Unknown)
    await hold_if_forgotten(context.log, [report])
    ours = report.tag is not None and report.tag.ledger_id == context.log.ledger_id
    observed = ObservedPayment(report) if ours else adoption(report) if adoption else None
    if observed is None:
        return True
    payment = await record_observed(context.log, ACTOR, observed)
    charge = find_charge(payment, report)
    if charge is None or charge.phase != "succeeded":
        return not (webhook.topic in _AFTER_SUCCESS and report.state == "unrecognised")
    return not isinstance(await PaymentRun(context, payment).read_refunds_and_disputes(charge.id), Unknown)
