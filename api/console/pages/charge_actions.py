"""Refund, capture, cancel and refresh, and resolving a review."""

import re
from decimal import Decimal

from api.console.routing import Handler, Pages
from api.console.visit import Page, Visit, link
from ledger.domain.access import Permission
from ledger.domain.money import EXPONENTS, major_units
from ledger.domain.refusals import invalid, not_found
from ledger.service.requests import Cancel, Capture, NewRefund, Resolution, parse
from ledger.service.views import charge_view, review_view

pages = Pages()


def _confirmation(template: str) -> Handler:
    async def show(visit: Visit, charge_id: str) -> Page:
        payment, charge = await visit.services.payments.find_charge(charge_id)
        return Page(template, charge=charge_view(payment, charge), left=max(charge.amount_left, 0))

    return show


@pages.action("/charges/{charge_id}/refund", Permission.REFUND, _confirmation("forms/refund.html"))
async def refund(visit: Visit, charge_id: str) -> str:
    """Only at the version that the agent was looking at, so a colleague's refund is never repeated."""
    if (version := visit.number("version")) is None:
        raise invalid("version", "is missing. Open the form again")
    given = {"amount": await _amount(visit, charge_id), "reason": visit.text("reason"), "note": visit.text("note")}
    await visit.services.payments.refund(visit.caller, charge_id, parse(NewRefund, given | {"if_version": version}))
    return link(f"/charges/{charge_id}", done="refund")


@pages.action("/charges/{charge_id}/capture", Permission.CHARGE, _confirmation("forms/capture.html"))
async def capture(visit: Visit, charge_id: str) -> str:
    request = parse(Capture, {"amount": await _amount(visit, charge_id)})
    await visit.services.payments.capture(visit.caller, charge_id, request)
    return link(f"/charges/{charge_id}", done="capture")


@pages.action("/charges/{charge_id}/cancel", Permission.REFUND, _confirmation("forms/cancel.html"))
async def cancel(visit: Visit, charge_id: str) -> str:
    await visit.services.payments.cancel(visit.caller, charge_id, parse(Cancel, {"reason": visit.text("reason")}))
    return link(f"/charges/{charge_id}", done="cancel")


@pages.action("/charges/{charge_id}/refresh", Permission.REFUND)
async def refresh(visit: Visit, charge_id: str) -> str:
    await visit.services.payments.refresh(visit.caller, charge_id)
    return link(f"/charges/{charge_id}", done="refresh")


async def _review_form(visit: Visit, review_id: str) -> Page:
    _, charge = await visit.services.log.find(review_id, "review")
    for review in charge.reviews:
        if review.id == review_id:
            return Page("forms/resolve.html", review=review_view(charge, review))
    raise not_found("review")


@pages.action("/reviews/{review_id}/resolve", Permission.OPERATE, _review_form)
async def resolve(visit: Visit, review_id: str) -> str:
    request = parse(Resolution, {"choice": visit.text("choice"), "reason": visit.text("reason") or ""})
    await visit.services.payments.resolve(visit.caller, review_id, request)
    _, charge = await visit.services.log.find(review_id, "review")
    return link(f"/charges/{charge.id}", done="resolve")


async def _amount(visit: Visit, charge_id: str) -> int:
    """Stricter than the search box: this number moves money, so `1,299` is not guessed at."""
    _, charge = await visit.services.payments.find_charge(charge_id)
    decimals, typed = EXPONENTS.get(charge.currency, 2), visit.text("amount") or ""
    number = re.fullmatch(r"[0-9]{1,12}(?:[.,]([0-9]+))?", typed)
    if not number or len(number[1] or "") > decimals:
        example = major_units(1999, charge.currency)
        raise invalid("amount", f"must be a number such as {example}, with no sign and no thousands separator")
    return int(Decimal(typed.replace(",", ".")).scaleb(decimals))
