"""Refund, capture, cancel and refresh, and resolving a review."""

from collections.abc import Sequence
from itertools import takewhile

from fastapi import Response

from api.console.guards import CanCharge, CanOperate, CanRefund, console_router, if_refused
from api.console.rendering import render
from api.console.request import ConsoleRequest, redirect
from api.console.verdict.reading import read_standing
from api.presenting.display import amounts_meant, money
from ledger.domain.events import charges
from ledger.domain.events import refunds as refund_events
from ledger.domain.money import major_units
from ledger.domain.payment import Charge, Payment
from ledger.domain.refusals import Code, Refusal, invalid, not_found
from ledger.payments.requests import Cancel, Capture, NewRefund, Resolution
from ledger.payments.views import RefundView, charge_view, review_view
from ledger.refund_limits.rules import why_not_theirs
from ledger.service.requests import parse

router = console_router()

# These raise a charge's version, and change nothing that a refund depends on.
_NO_NEWS = (charges.RefreshRequested, charges.ChargeRefreshed, refund_events.RefundTraced)


@router.get("/charges/{charge_id}/refund")
async def refund_form(console: CanRefund, charge_id: str) -> Response:
    return await _form(console, "forms/refund.html", charge_id)


@router.get("/charges/{charge_id}/capture")
async def capture_form(console: CanCharge, charge_id: str) -> Response:
    return await _form(console, "forms/capture.html", charge_id)


@router.get("/charges/{charge_id}/cancel")
async def cancel_form(console: CanRefund, charge_id: str) -> Response:
    return await _form(console, "forms/cancel.html", charge_id)


async def _form(console: ConsoleRequest, template: str, charge_id: str, readings: Sequence[int] = ()) -> Response:
    payment, charge = await console.services.payments.find_charge(charge_id)
    return await render(
        console,
        template,
        charge=charge_view(payment, charge, console.services.mode),
        left=max(charge.amount_left, 0),
        offered=_offered(console, charge),
        readings=readings,
    )


@router.post("/charges/{charge_id}/refund", dependencies=[if_refused(refund_form)])
async def refund(console: CanRefund, charge_id: str) -> Response:
    """Only as the agent saw the charge, so a colleague's refund is never repeated."""
    if (seen := console.number("version")) is None:
        raise invalid("version", "is missing. Open the form again")
    payment, charge = await console.services.payments.find_charge(charge_id)
    if len(readings := _amounts(console, charge)) > 1:
        return await _form(console, "forms/refund.html", charge_id, readings)
    version = await _past_mere_looks(console, payment, seen)
    given = {
        "amount": readings[0],
        "reason": console.text("reason"),
        "note": console.text("note"),
        "if_version": version,
    }
    request = parse(NewRefund, given)
    if request.reason == "duplicate" and version >= payment.version:
        await _require_owed(console, payment, charge, readings[0])
    while True:
        try:
            made = (await console.services.payments.refund(console.caller, charge_id, request)).view_as(RefundView)
            return redirect(f"/charges/{charge_id}", done="refund_waits" if made.status == "needs_review" else "refund")
        except Refusal as refusal:  # a look may have ended meanwhile
            seen, version = version, await _past_mere_looks(console, payment, version)
            if refusal.code is not Code.CHARGE_CHANGED or version == seen:
                raise
            request = request.model_copy(update={"if_version": version})


@router.post("/charges/{charge_id}/capture", dependencies=[if_refused(capture_form)])
async def capture(console: CanCharge, charge_id: str) -> Response:
    _, charge = await console.services.payments.find_charge(charge_id)
    if len(readings := _amounts(console, charge)) > 1:
        return await _form(console, "forms/capture.html", charge_id, readings)
    request = parse(Capture, {"amount": readings[0], "reason": console.text("reason")})
    await console.services.payments.capture(console.caller, charge_id, request)
    return redirect(f"/charges/{charge_id}", done="capture")


@router.post("/charges/{charge_id}/cancel", dependencies=[if_refused(cancel_form)])
async def cancel(console: CanRefund, charge_id: str) -> Response:
    await console.services.payments.cancel(console.caller, charge_id, parse(Cancel, {"reason": console.text("reason")}))
    return redirect(f"/charges/{charge_id}", done="cancel")


@router.post("/charges/{charge_id}/refresh")
async def refresh(console: CanRefund, charge_id: str) -> Response:
    await console.services.payments.refresh(console.caller, charge_id)
    return redirect(f"/charges/{charge_id}", done="refresh")


@router.get("/reviews/{review_id}/resolve")
async def review_form(console: CanOperate, review_id: str) -> Response:
    _, charge = await console.services.log.find(review_id, "review")
    for review in charge.reviews:
        if review.id == review_id:
            actor, is_admin = console.key.name, console.may("ADMINISTER")
            return await render(
                console,
                "forms/resolve.html",
                review=review_view(charge, review),
                refund=charge.find_refund(review.refund_id),
                choices=[one for one in review.choices if not why_not_theirs(charge, review, actor, is_admin, one)],
            )
    raise not_found("review")


@router.post("/reviews/{review_id}/resolve", dependencies=[if_refused(review_form)])
async def resolve(console: CanOperate, review_id: str) -> Response:
    request = parse(Resolution, {"choice": console.text("choice"), "reason": console.text("reason") or ""})
    await console.services.payments.resolve(console.caller, review_id, request, console.may("ADMINISTER"))
    _, charge = await console.services.log.find(review_id, "review")
    return redirect(f"/charges/{charge.id}", done="resolve")


def _offered(console: ConsoleRequest, charge: Charge) -> int:
    """The amount that the form opens with. The form sends it back."""
    return console.number("offered") or (charge.terms.amount if charge.is_open else max(charge.amount_left, 0))


def _amounts(console: ConsoleRequest, charge: Charge) -> list[int]:
    """More than one is a question for the agent. The form's own figure, left as it was, raises none."""
    typed, offered = console.text("amount") or "", _offered(console, charge)
    if typed == str(major_units(offered, charge.currency)):
        return [offered]
    readings = amounts_meant("amount", typed, charge.currency)
    return [meant] if (meant := console.number("meant")) in readings and meant else readings


async def _past_mere_looks(console: ConsoleRequest, payment: Payment, version: int) -> int:
    later = (await console.services.store.read_stream(payment.stream))[version:]
    return version + len(list(takewhile(lambda recorded: isinstance(recorded.decode(), _NO_NEWS), later)))


async def _require_owed(console: ConsoleRequest, payment: Payment, charge: Charge, amount: int) -> None:
    """The version covers this reference alone, and a twin under another may have been refunded in part."""
    position = (await read_standing(console.services, payment, charge)).position
    if len(position.order) > 1 and position.owed < amount <= charge.amount_left:
        owed = f"Only {money(position.owed, charge.currency)}" if position.owed else "Nothing more"
        detail = f"{owed} is owed back for the duplicate. To give back more than that, choose another reason."
        raise Refusal(Code.CHARGE_KEPT, detail)
