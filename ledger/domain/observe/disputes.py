"""Which events a provider's word on disputes leads to."""

from collections.abc import Iterable

from ledger.domain import ids
from ledger.domain.events import PaymentEvent
from ledger.domain.events.disputes import DisputeRecorded
from ledger.domain.payment import Charge, Dispute
from ledger.domain.provider_states import DisputeReport


def observe_disputes(charge: Charge, reports: Iterable[DisputeReport]) -> list[PaymentEvent]:
    """A dispute can go back and forth, so the reports must be newer than the charge given here."""
    if charge.phase != "succeeded":
        return []
    known = {dispute.id: dispute for dispute in charge.disputes}
    events: list[PaymentEvent] = []
    for report in reports:
        before = known.get(report.dispute_id) or known.pop(exported_dispute_id(charge), None)
        event = DisputeRecorded(
            charge_id=charge.id,
            dispute_id=report.dispute_id,
            amount=report.amount,
            currency=report.currency,
            status=report.status,
            reason=report.reason,
            funds_withdrawn=report.funds_withdrawn,
            charge_refundable=report.charge_refundable,
            part_withdrawn=report.part_withdrawn,
            replaces=before.id if before and before.id != report.dispute_id else None,
        )
        if (after := Dispute.of(event)) != before:
            funds_moved = after.amount_withdrawn != (before.amount_withdrawn if before else 0)
            events.append(event.model_copy(update={"provider_time": report.funds_moved_at}) if funds_moved else event)
    return events


def exported_dispute_id(charge: Charge) -> str:
    """An export tells of a dispute without naming it. This id stands in until the provider does."""
    return ids.derive("dsp", charge.id)
