"""One charge: the verdict, the timeline, and the charge as it stood after any event."""

from collections.abc import Sequence
from contextlib import suppress

from fastapi import Response

from api.console.guards import CanRead, console_router
from api.console.rendering import render
from api.console.request import ConsoleRequest
from api.console.verdict.findings import verdict_on, what_was_compared
from api.console.verdict.reading import read_standing
from api.console.verdict.reply import reply_to
from api.presenting.timeline import TimelineEntry, timeline
from ledger.domain import commands
from ledger.domain.decide import decide
from ledger.domain.payment import Charge, Payment
from ledger.domain.refusals import Code, Refusal
from ledger.payments.views import charge_view, review_view
from ledger.store.payers import addresses_of
from projections.books.fees import fee_events
from projections.charges.past import charge_at

router = console_router()

_MOST_RELATED = 12
_MOST_ENTRIES = 200


@router.get("/charges/{charge_id}")
async def charge_page(console: CanRead, charge_id: str) -> Response:
    services, cut = console.services, console.number("at")
    found, named = await services.payments.find_charge(charge_id)
    history = await services.store.read_stream(found.stream)
    payment, charge = charge_at(history, named.id, cut)
    emails = await addresses_of(services.database.run, [charge.terms.payer])
    fees = []
    findings: dict[str, object] = {"verdict": None, "extra": None, "related": []}
    try:
        fees = await fee_events(services.reader, found)
        if cut is None:
            findings = await _findings(console, payment, charge)
    except Refusal as refusal:
        if refusal.code is not Code.REPORTS_BEHIND:
            raise
        findings["stale"] = True  # the charge itself needs no report
    return await render(
        console,
        "charge.html",
        charge=charge_view(payment, charge, services.mode),
        email=emails.get(charge.terms.payer or ""),
        reviews=[review_view(charge, review) for review in charge.reviews if review.is_open],
        entries=_worth_showing(list(timeline(history, fees)), charge),
        event_count=len(history),
        cut=cut,
        is_being_read=charge.refreshes_requested > charge.refreshes_done,
        actions=_actions(payment, charge) if cut is None else set(),
        **findings,
    )


async def _findings(console: ConsoleRequest, payment: Payment, charge: Charge) -> dict[str, object]:
    position, homes, stale = await read_standing(console.services, payment, charge)
    family = [(home, home.charge(name)) for name, home in homes.items()]
    lines = {one.id for one in (position.subject, *position.order, *position.others, *payment.charges)}
    lines |= {member.id for member in position.group.members} if position.group else set()
    related = [member for member in family if member[1].id in lines]
    related.sort(key=lambda member: abs(member[1].created_at - charge.created_at))
    nearest = sorted(related[:_MOST_RELATED], key=lambda member: member[1].created_at)
    repayment = position.repayment
    return {
        "verdict": verdict_on(position),
        "compared": what_was_compared(position),
        "reply": reply_to(position, console.zone),
        "position": position,
        "extra": charge_view(homes[repayment.charge.id], repayment.charge, console.services.mode)
        if repayment
        else None,
        "related": [charge_view(*member, console.services.mode) for member in nearest] if len(related) > 1 else [],
        "related_count": len(related),
        "stale": stale,
    }


def _worth_showing(entries: Sequence[TimelineEntry], charge: Charge) -> Sequence[TimelineEntry]:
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
