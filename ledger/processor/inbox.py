"""Acting on a provider's webhook: read the object that it names, and record what is new."""

from collections.abc import Callable

from ledger.domain.observe.adoption import Sighting, find_charge
from ledger.domain.payment import Charge
from ledger.domain.provider_states import Notice, PaymentReport
from ledger.domain.references import PLACEHOLDERS
from ledger.payments.recording import owner_of, record_sighting
from ledger.processor.run import ACTOR, Surroundings, Visit
from ledger.providers.interface import Unknown
from ledger.restores.forgotten import hold_if_forgotten

# Decides whether a payment that other code made is recorded, and under which reference.
Adoption = Callable[[PaymentReport], Sighting]


def adoption_by_metadata(reference_key: str | None) -> Adoption:
    """The reference is under the key that the shop names or, by default, under one of the usual two."""
    keys = (reference_key,) if reference_key else ("order_id", "reference")

    def adoption(report: PaymentReport) -> Sighting:
        metadata = dict(report.metadata)
        values = (metadata.get(key, "").strip() for key in keys)
        return Sighting(report, reference=next((value for value in values if value not in PLACEHOLDERS), None))

    return adoption


async def follow_notice(around: Surroundings, notice: Notice, adoption: Adoption | None = None) -> bool:
    """False means that the provider gave no verdict, and the notice must be followed again."""
    log = around.log
    stream = await owner_of(log, notice.payment_id, notice.charge_id)
    if stream is None:
        if adoption is None and notice.ledger_id != log.ledger_id:
            return True
        return await _follow_stranger(around, notice, adoption)

    payment = await log.load(stream)
    charge = payment.find(notice.payment_id) or payment.find(notice.charge_id)
    if charge is None:
        return True
    visit = Visit(around, payment)
    if charge.phase == "succeeded":
        return not await _look_at_topic(visit, charge, notice)
    if isinstance(await visit.look_at_everything(charge.id), Unknown):
        return False
    return not (_tells_of_a_return(notice) and visit.charge(charge.id).is_open)


def _tells_of_a_return(notice: Notice) -> bool:
    """Such news waits until its payment has a known end, since nothing polls for returns after a success."""
    return notice.topic in ("refunds", "disputes")


async def _look_at_topic(visit: Visit, charge: Charge, notice: Notice) -> Unknown | None:
    if notice.topic == "refunds":
        return await visit.look_at_refunds(charge.id)
    if notice.topic == "disputes":
        return await visit.look_at_disputes(charge.id)
    return None  # a success is final, so no news of the payment itself is worth a call


async def _follow_stranger(around: Surroundings, notice: Notice, adoption: Adoption | None) -> bool:
    """A payment of ours that a restore made us forget, or one that other code made."""
    report = await around.provider.look(notice.payment_id, notice.charge_id, around.timeout_seconds)
    if not isinstance(report, PaymentReport):
        return not isinstance(report, Unknown)
    await hold_if_forgotten(around.log, [report])
    ours = report.mark is not None and report.mark.ledger_id == around.log.ledger_id
    sighting = Sighting(report) if ours else adoption(report) if adoption else None
    if sighting is None:
        return True
    payment = await record_sighting(around.log, ACTOR, sighting)
    charge = find_charge(payment, report)
    if charge is None or charge.phase != "succeeded":
        return not (_tells_of_a_return(notice) and report.state == "unrecognised")
    visit = Visit(around, payment)
    return not (await visit.look_at_refunds(charge.id) or await visit.look_at_disputes(charge.id))
