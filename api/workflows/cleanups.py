"""Cleanups, as the routes, the commands and the console all use them."""

import secrets
from collections.abc import Sequence
from functools import partial

from api.presenting.display import money
from api.settings import reveal
from api.wiring import Services
from ledger.cleanups.apologies.settings import LetterStyle, MailSettings
from ledger.cleanups.commands import apply_cleanup, cancel_cleanup, record_plan
from ledger.cleanups.requests import NewCleanup
from ledger.cleanups.runner import advance_cleanup
from ledger.cleanups.views import ITEMS_A_PAGE, ApologyPreview, CleanupView, Outcome
from ledger.domain.values import Terms
from ledger.service.requests import OptionalReason
from ledger.service.runner import Answer, Caller
from ledger.store.records import Lease
from projections.cleanups.planning import draft_plan
from projections.cleanups.reading import read_cleanup
from projections.cleanups.recipients import recipients
from projections.cleanups.regrading import regrade


async def plan(services: Services, caller: Caller, request: NewCleanup) -> Answer:
    if first := await services.log.first_answer(caller):
        return first
    items, left_out, passed_over = await draft_plan(services.reader, request)
    cleanup_id, can_mail = f"cln_{secrets.token_hex(12)}", _can_mail(services)
    return await record_plan(services.log, caller, cleanup_id, items, left_out, request.criteria, can_mail, passed_over)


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
    return await read_cleanup(services.reader, cleanup_id, _can_mail(services), limit, cursor, only)


async def preview(services: Services, cleanup_id: str) -> ApologyPreview:
    # Jinja and the mail client are imported on first use: most processes need neither.
    from ledger.cleanups.apologies.preview import preview_apology

    return await preview_apology(services.log, services.database, _style(services), cleanup_id)


async def advance(services: Services, lease: Lease) -> None:
    """Handles a cleanup's work row."""
    settings, mail = services.settings, None
    if smtp_url := reveal(settings.smtp_url):
        from ledger.cleanups.apologies.sending import MailContext, apologise

        server = MailSettings(smtp_url, settings.mail_from or "", settings.smtp_timeout)
        whom = partial(_recipients, services)
        context = MailContext(services.log, services.database, server, _style(services), services.controls.get, whom)
        mail = partial(apologise, context)
    await advance_cleanup(services.log, lease, services.refund_limits, mail, partial(regrade, services.reader))


async def _recipients(services: Services, pairs: Sequence[tuple[Terms, Terms]]) -> list[str | None]:
    async with services.reader.snapshot() as snapshot:
        return await recipients(snapshot, pairs)


def _style(services: Services) -> LetterStyle:
    return LetterStyle(services.settings.apology_template, services.settings.timezone, money)


def _can_mail(services: Services) -> bool:
    return services.settings.smtp_url is not None
