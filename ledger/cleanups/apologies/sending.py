"""Sending a cleanup's apologies, one at a time, with the log deciding whose turn it is."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import structlog

from ledger.cleanups.apologies.rules import MAX_TRIES, Apologies
from ledger.cleanups.apologies.settings import LetterStyle, MailSettings
from ledger.cleanups.apologies.smtp import MailServer, NoServer, NotTaken, SenderRefused
from ledger.cleanups.apologies.template import BadTemplate, Letter, Template, line_of
from ledger.cleanups.rules import Cleanup, follow
from ledger.cleanups.runner import Mail
from ledger.cleanups.steps import ACTOR, Overtaken
from ledger.cleanups.streams import load_apologies
from ledger.controls.rules import Controls
from ledger.domain import ids
from ledger.domain.events.base import Event
from ledger.domain.events.cleanups import ApologiesDelayed, ApologyAbandoned, ApologySent, ApologyStarted, CleanupItem
from ledger.domain.payment import Payment
from ledger.domain.text import without_emails
from ledger.domain.values import Terms
from ledger.payments.repository import PaymentRepository
from ledger.store.database import Database
from ledger.store.payers import addresses_of
from ledger.store.records import Append, Write

logger = structlog.get_logger()

# After this long the cleanup's refunds get their turn again. A large cleanup is visited less often, and for longer.
_ROUND_SECONDS = 2
_ROUND_SECONDS_AN_ITEM = 0.0004


@dataclass(frozen=True, slots=True)
class MailContext:
    log: PaymentRepository
    database: Database
    settings: MailSettings
    style: LetterStyle
    controls: Callable[[], Awaitable[Controls]]
    # For each duplicate and its kept charge, the payer who may be told. Only the reports know a customer's addresses.
    recipients: Callable[[Sequence[tuple[Terms, Terms]]], Awaitable[Sequence[str | None]]]


async def apologise(context: MailContext, cleanup: Cleanup) -> Mail:
    apologies = await load_apologies(context.log.store, cleanup.id)
    owed = apologies.owed(cleanup)
    reachable = await addresses_of(context.database.run, owed) if owed else {}
    if not reachable:
        return Mail.NONE_OWED
    return await _Round(context, cleanup, apologies).run({payer: owed[payer] for payer in owed if payer in reachable})


class _Round:
    def __init__(self, context: MailContext, cleanup: Cleanup, apologies: Apologies) -> None:
        self._context = context
        self._log = context.log
        self._cleanup = cleanup
        self._apologies = apologies
        # Longer than a hand-over can take, so that only a crash or a freeze lets a second instance begin one.
        self._claim = timedelta(seconds=2 * context.settings.timeout_seconds)

    async def run(self, owed: dict[str, list[CleanupItem]]) -> Mail:
        due = [payer for payer in owed if self._may_try(payer)]
        if not due or await self._is_held():
            return Mail.WAITING
        try:
            template, server = Template(self._context.style), MailServer(*self._context.settings)
            async with server.connection():
                deadline = time.monotonic() + _ROUND_SECONDS + len(self._cleanup.items) * _ROUND_SECONDS_AN_ITEM
                for payer in due:
                    await self._apologise_to(server, template, payer, owed[payer])
                    if time.monotonic() > deadline or await self._is_held():
                        break
        except (NoServer, BadTemplate) as trouble:
            cause = without_emails(str(trouble))
            logger.warning("apologies_delayed", cleanup=self._cleanup.id, cause=cause)
            if cause != self._apologies.trouble:
                await self._record(ApologiesDelayed(cause=cause))
            return Mail.WAITING
        return Mail.MOVING

    async def _letter(
        self, template: Template, payer: str, items: Sequence[CleanupItem], payments: Mapping[str, Payment]
    ) -> Letter | str:
        """Or why there is none. From the payments as they are now: a refund may have come back since it succeeded."""
        terms = [[payments[named.stream].charge(named.id).terms for named in (i.duplicate, i.kept)] for i in items]
        # A plan of format 1 chose more loosely, and a customer may have gained an address since any plan.
        others = [(duplicate, kept) for duplicate, kept in terms if payer not in (duplicate.payer, kept.payer)]
        if others and set(await self._context.recipients(others)) != {payer}:
            return "some of these charges may be another person's"
        lines = []
        for item in items:
            duplicate = payments[item.duplicate.stream].charge(item.duplicate.id)
            result = follow(self._cleanup.results[duplicate.id], duplicate)
            if result.stage == "refunded" and result.amount:
                lines.append(line_of(item, result.amount, payments))
        return template.fill(lines) if lines else "the refund came back"

    async def _apologise_to(
        self, server: MailServer, template: Template, payer: str, items: Sequence[CleanupItem]
    ) -> None:
        named = [side for item in items for side in (item.duplicate, item.kept)]
        payments = await self._log.load_many(side.stream for side in named)
        letter = await self._letter(template, payer, items, payments)
        # On a sandbox ledger, an imported charge has a real customer, who has not really been refunded.
        is_rehearsal = self._log.mode == "sandbox" and any(payments[s.stream].charge(s.id).is_imported for s in named)
        address = (await addresses_of(self._context.database.run, [payer])).get(payer)
        if address is None or not self._may_try(payer):
            return
        if isinstance(letter, str) or self._apologies.is_out_of_tries(payer):
            cause = letter if isinstance(letter, str) else f"not taken in {MAX_TRIES} tries"
            await self._record(ApologyAbandoned(payer=payer, cause=cause))
            return
        if not await self._try_to_record(ApologyStarted(payer=payer)):
            raise Overtaken
        try:
            await server.send(address, letter, ids.derive("apology", self._cleanup.id, payer), to_sender=is_rehearsal)
        except SenderRefused as refusal:
            await self._record(ApologiesDelayed(cause=refusal.cause, payer=payer))
            raise
        except NoServer:
            raise
        except NotTaken as refusal:
            logger.warning("apology_not_taken", cleanup=self._cleanup.id, payer=payer, cause=refusal.cause)
            abandoned = ApologyAbandoned(payer=payer, cause=refusal.cause)
            await self._record(abandoned if refusal.for_good else ApologiesDelayed(cause=refusal.cause))
        else:
            await self._record(ApologySent(payer=payer))

    async def _is_held(self) -> bool:
        return (await self._context.controls()).holds_everything

    def _may_try(self, payer: str) -> bool:
        return self._apologies.may_try(payer, self._log.now(), self._claim)

    async def _record(self, event: Event) -> None:
        while not await self._try_to_record(event):
            self._apologies = await load_apologies(self._log.store, self._cleanup.id)

    async def _try_to_record(self, event: Event) -> bool:
        write, now = Write(self._apologies.stream, self._apologies.version, [event]), self._log.now()
        if appended := await self._log.store.append(Append([write], ACTOR, now)) == "appended":
            self._apologies.evolve(event, now)
        return appended
