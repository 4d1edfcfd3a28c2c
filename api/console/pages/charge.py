"""One charge: the verdict, the timeline, and the charge as it stood after any event."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import select

from api.console.routing import Pages
from api.console.verdict import Case, judge, subject_of
from api.console.visit import Page, Visit
from api.timeline import Entry, timeline
from ledger.domain import commands
from ledger.domain.decide import decide
from ledger.domain.payment import Charge, Payment
from ledger.domain.refusals import Code, Refusal
from ledger.service.log import fold
from ledger.service.views import charge_view, review_view
from ledger.store.tables import payers
from projections.charges.neighbours import neighbours_of
from projections.duplicates.report import groups_of_charge

pages = Pages()

_MOST_RELATED = 12
_MOST_ENTRIES = 200


@pages.page("/charges/{charge_id}")
async def charge_page(visit: Visit, charge_id: str) -> Page:
    services, cut = visit.services, visit.number("at")
    found, _ = await services.payments.find_charge(charge_id)
    history = await services.store.read_stream(found.stream)
    payment = fold(Payment(found.stream), (event for event in history if cut is None or event.position <= cut))
    if not (charge := payment.find(charge_id)):
        raise Refusal(Code.NOT_FOUND, f"The charge did not exist yet at position {cut}.")
    emails = await services.database.run(select(payers.c.email).where(payers.c.token == charge.terms.payer))
    entries = list(timeline(history))
    findings: dict[str, object] = {"verdict": None, "extra": None, "related": []}
    try:
        if cut is None:
            findings = await _findings(visit, payment, charge)
    except Refusal as refusal:
        if refusal.code is not Code.REPORTS_BEHIND:
            raise
        findings["stale"] = True  # the charge itself needs no report
    return Page(
        "charge.html",
        charge=charge_view(payment, charge),
        email=emails[0].email if emails else None,
        reviews=[review_view(charge, review) for review in charge.reviews if review.is_open],
        entries=_worth_showing(entries, charge),
        event_count=len(entries),
        cut=cut,
        actions=_actions(payment, charge) if cut is None else set(),
        **findings,
    )


async def _findings(visit: Visit, payment: Payment, charge: Charge) -> dict[str, object]:
    subject = subject_of(charge, payment.charges)
    async with visit.services.reader.snapshot() as snapshot:
        groups = await groups_of_charge(snapshot, subject.id)
        streams = {one.id: one.stream for group in groups for one in (group.keep, *group.duplicates[:_MOST_RELATED])}
        streams |= await neighbours_of(snapshot, subject)
        payments = await snapshot.payments(set(streams.values()) - {payment.stream}) | {payment.stream: payment}
    streams |= {attempt.id: payment.stream for attempt in payment.charges}
    family = [(payments[stream], payments[stream].charge(one)) for one, stream in streams.items()]
    family.sort(key=lambda member: abs(member[1].created_at - charge.created_at))
    others = [other for _, other in family if other.id != subject.id]
    nearest = sorted(family[:_MOST_RELATED], key=lambda member: member[1].created_at)
    verdict = judge(Case(subject, others, groups, visit.zone))
    extras = [one.id for one in verdict.group.duplicates] if verdict.group and verdict.tone == "bad" else []
    refundable = (member for member in family if member[1].id in extras and "refund" in _actions(*member))
    return {
        "verdict": verdict,
        "extra": next((charge_view(*member) for member in refundable), None),
        "related": [charge_view(*member) for member in nearest] if others else [],
        "stale": snapshot.stale,
    }


def _worth_showing(entries: Sequence[Entry], charge: Charge) -> Sequence[Entry]:
    if len(entries) <= _MOST_ENTRIES:
        return entries
    return [entry for entry in entries if entry.charge.id == charge.id][-_MOST_ENTRIES:]


def _actions(payment: Payment, charge: Charge) -> set[str]:
    """Those that the domain would act on now."""
    tries: dict[str, commands.Command] = {
        "refund": commands.RequestRefund(charge.id, idempotency_key=""),
        "capture": commands.CaptureCharge(charge.id),
        "cancel": commands.CancelCharge(charge.id, reason=""),
    }
    possible = set()
    for name, command in tries.items():
        with suppress(Refusal):
            if decide(payment, command).events:
                possible.add(name)
    return possible
