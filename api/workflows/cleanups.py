"""Cleanups, as the routes, the commands and the console all use them."""

from collections.abc import Iterator, Sequence
from functools import partial

from pydantic import Field

from api.settings import reveal
from api.wiring import Services
from api.workflows.plan_cleanup import plan_cleanup
from ledger.cleanups.commands import NewCleanup, apply_cleanup, cancel_cleanup
from ledger.cleanups.runner import advance_cleanup
from ledger.cleanups.streams import load_cleanup
from ledger.cleanups.views import ITEMS_A_PAGE, CleanupSummary, CleanupView, Outcome
from ledger.domain.money import major_units
from ledger.service.requests import OptionalReason
from ledger.service.runner import Answer, Caller
from ledger.service.views import View
from ledger.store.records import Lease
from projections.cleanups.reading import addresses, list_cleanups, read_cleanup
from projections.cleanups.regrading import regrade
from projections.engine.reader import DEFAULT_LIMIT, Page


class ApologyPreview(View):
    to: str | None = Field(description="Null if no customer in the plan has an address.")
    subject: str
    body: str


async def plan(services: Services, caller: Caller, request: NewCleanup) -> Answer:
    return await plan_cleanup(services.log, services.reader, caller, request, _can_mail(services))


async def apply(services: Services, caller: Caller, cleanup_id: str, request: OptionalReason) -> Answer:
    return await apply_cleanup(services.log, caller, cleanup_id, _can_mail(services), request.reason)


async def cancel(services: Services, caller: Caller, cleanup_id: str) -> Answer:
    return await cancel_cleanup(services.log, caller, cleanup_id, _can_mail(services))


async def show(
    services: Services,
    cleanup_id: str,
    limit: int = ITEMS_A_PAGE,
    cursor: str | None = None,
    only: Outcome | None = None,
) -> CleanupView:
    return await read_cleanup(services.log, services.reader, cleanup_id, _can_mail(services), limit, cursor, only)


async def recent(services: Services, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[CleanupSummary]:
    return await list_cleanups(services.reader, limit, cursor)


async def preview(services: Services, cleanup_id: str) -> ApologyPreview:
    """What the plan's first customer would be sent if all their refunds succeeded. An empty plan shows a sample."""
    # Jinja and the mail client are imported on first use: most processes need neither.
    from api.mail.template import Line, Template, line_of

    items = list((await load_cleanup(services.store, cleanup_id)).items.values())
    emails = await addresses(services.database, (item.payer for item in items))
    payer = next((item.payer for item in items if item.payer in emails), None)
    theirs = [item for item in items if item.payer == payer] if payer else items[:1]
    payments = await services.log.load_many(item.duplicate.stream for item in theirs)
    lines = [line_of(item, item.amount, payments) for item in theirs]
    sample = Line(4999, "USD", services.log.now(), "c-42", "order-1001", "A sample", "4242")
    subject, body = Template(services.settings.apology_template, services.settings.timezone).fill(lines or [sample])
    return ApologyPreview(to=emails.get(payer or ""), subject=subject, body=body)


def item_rows(view: CleanupView) -> Iterator[Sequence[object]]:
    """Each refunded id beside its kept id, for mending the shop's own records."""
    names = ("id", "reference", "provider_payment_id", "provider_charge_id")
    facts = ("currency", "confidence", "customer", "email", "outcome", "refund", "apology")
    later = ("duplicate_created_at", "kept_created_at", "gap_seconds", "kept_customer", "kept_email", "against")
    yield (
        *(f"{side}_{name}" for side in ("duplicate", "kept") for name in names),
        "amount",
        *facts,
        "reason",
        *later,
        "owed",
    )
    for item in view.items:
        yield (
            *(getattr(side, name) for side in (item.duplicate, item.kept) for name in names),
            major_units(item.amount, item.currency),
            *(getattr(item, fact) for fact in facts),
            item.reason and item.reason.code,
            *(side.created_at and f"{side.created_at:%Y-%m-%dT%H:%M:%SZ}" for side in (item.duplicate, item.kept)),
            *(item.gap_seconds, item.kept.customer, item.kept.email, "; ".join(item.against)),
            None if item.owed is None else major_units(item.owed, item.currency),
        )


async def advance(services: Services, lease: Lease) -> None:
    """Handles a cleanup's work row."""
    mail = None
    if smtp_url := reveal(services.settings.smtp_url):
        from api.mail.apologising import apologise

        mail = partial(apologise, services, smtp_url)
    await advance_cleanup(services.log, lease, mail, partial(regrade, services.reader))


def _can_mail(services: Services) -> bool:
    return services.settings.smtp_url is not None
