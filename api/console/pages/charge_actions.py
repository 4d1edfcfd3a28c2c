"""Refund, capture, cancel and refresh, and resolving a review."""

from collections.abc import Sequence
from itertools import takewhile

from api.console.guards import PageHandler, Pages
from api.console.request import ConsolePage, ConsoleRequest, link
from api.console.verdict.reading import read_standing
from api.presenting.display import amounts_meant, money
from ledger.access.rules import Permission
from ledger.domain.events import charges
from ledger.domain.events import refunds as refund_events
from ledger.domain.money import major_units
from ledger.domain.payment import Charge, Payment
from ledger.domain.refusals import Code, Refusal, invalid, not_found
from ledger.payments.requests import Cancel, Capture, NewRefund, Resolution
from ledger.payments.views import charge_view, review_view
from ledger.service.requests import parse

pages = Pages()

# These raise a charge's version, and change nothing that a refund depends on.
_NO_NEWS = (charges.RefreshRequested, charges.ChargeRefreshed, refund_events.RefundTraced)


def _confirmation(template: str) -> PageHandler:
    async def show(visit: ConsoleRequest, charge_id: str) -> ConsolePage:
        payment, charge = await visit.services.payments.find_charge(charge_id)
        return _form(visit, template, payment, charge)

    return show


def _form(
    visit: ConsoleRequest, template: str, payment: Payment, charge: Charge, readings: Sequence[int] = ()
) -> ConsolePage:
    return ConsolePage(
        template,
        charge=charge_view(payment, charge, visit.services.mode),
        left=max(charge.amount_left, 0),
        offered=_offered(visit, charge),
        readings=readings,
    )


@pages.action("/charges/{charge_id}/refund", Permission.REFUND, _confirmation("forms/refund.html"))
async def refund(visit: ConsoleRequest, charge_id: str) -> ConsolePage | str:
    """Only as the agent saw the charge, so a colleague's refund is never repeated."""
    if (seen := visit.number("version")) is None:
        raise invalid("version", "is missing. Open the form again")
    payment, charge = await visit.services.payments.find_charge(charge_id)
    if len(readings := _amounts(visit, charge)) > 1:
        return _form(visit, "forms/refund.html", payment, charge, readings)
    version = await _past_mere_looks(visit, payment, seen)
    given = {"amount": readings[0], "reason": visit.text("reason"), "note": visit.text("note"), "if_version": version}
    request = parse(NewRefund, given)
    if request.reason == "duplicate" and version >= payment.version:
        await _require_owed(visit, payment, charge, readings[0])
    while True:
        try:
            await visit.services.payments.refund(visit.caller, charge_id, request)
            return link(f"/charges/{charge_id}", done="refund")
        except Refusal as refusal:  # a look may have ended meanwhile
            seen, version = version, await _past_mere_looks(visit, payment, version)
            if refusal.code is not Code.CHARGE_CHANGED or version == seen:
                raise
            request = request.model_copy(update={"if_version": version})


@pages.action("/charges/{charge_id}/capture", Permission.CHARGE, _confirmation("forms/capture.html"))
async def capture(visit: ConsoleRequest, charge_id: str) -> ConsolePage | str:
    payment, charge = await visit.services.payments.find_charge(charge_id)
    if len(readings := _amounts(visit, charge)) > 1:
        return _form(visit, "forms/capture.html", payment, charge, readings)
    request = parse(Capture, {"amount": readings[0], "reason": visit.text("reason")})
    await visit.services.payments.capture(visit.caller, charge_id, request)
    return link(f"/charges/{charge_id}", done="capture")


@pages.action("/charges/{charge_id}/cancel", Permission.REFUND, _confirmation("forms/cancel.html"))
async def cancel(visit: ConsoleRequest, charge_id: str) -> str:
    await visit.services.payments.cancel(visit.caller, charge_id, parse(Cancel, {"reason": visit.text("reason")}))
    return link(f"/charges/{charge_id}", done="cancel")


@pages.action("/charges/{charge_id}/refresh", Permission.REFUND)
async def refresh(visit: ConsoleRequest, charge_id: str) -> str:
    await visit.services.payments.refresh(visit.caller, charge_id)
    return link(f"/charges/{charge_id}", done="refresh")


async def _review_form(visit: ConsoleRequest, review_id: str) -> ConsolePage:
    _, charge = await visit.services.log.find(review_id, "review")
    for review in charge.reviews:
        if review.id == review_id:
            return ConsolePage("forms/resolve.html", review=review_view(charge, review))
    raise not_found("review")


@pages.action("/reviews/{review_id}/resolve", Permission.OPERATE, _review_form)
async def resolve(visit: ConsoleRequest, review_id: str) -> str:
    request = parse(Resolution, {"choice": visit.text("choice"), "reason": visit.text("reason") or ""})
    await visit.services.payments.resolve(visit.caller, review_id, request)
    _, charge = await visit.services.log.find(review_id, "review")
    return link(f"/charges/{charge.id}", done="resolve")


def _offered(visit: ConsoleRequest, charge: Charge) -> int:
    """The amount that the form opens with. The form sends it back."""
    return visit.number("offered") or (charge.terms.amount if charge.is_open else max(charge.amount_left, 0))


def _amounts(visit: ConsoleRequest, charge: Charge) -> list[int]:
    """More than one is a question for the agent. The form's own figure, left as it was, raises none."""
    typed, offered = visit.text("amount") or "", _offered(visit, charge)
    if typed == str(major_units(offered, charge.currency)):
        return [offered]
    readings = amounts_meant("amount", typed, charge.currency)
    return [meant] if (meant := visit.number("meant")) in readings and meant else readings


async def _past_mere_looks(visit: ConsoleRequest, payment: Payment, version: int) -> int:
    later = (await visit.services.store.read_stream(payment.stream))[version:]
    return version + len(list(takewhile(lambda recorded: isinstance(recorded.decode(), _NO_NEWS), later)))


async def _require_owed(visit: ConsoleRequest, payment: Payment, charge: Charge, amount: int) -> None:
    """The version covers this reference alone, and a twin under another may have been refunded in part."""
    position = (await read_standing(visit.services, payment, charge)).position
    if len(position.order) > 1 and position.owed < amount <= charge.amount_left:
        owed = f"Only {money(position.owed, charge.currency)}" if position.owed else "Nothing more"
        detail = f"{owed} is owed back for the duplicate. To give back more than that, choose another reason."
        raise Refusal(Code.CHARGE_KEPT, detail)
