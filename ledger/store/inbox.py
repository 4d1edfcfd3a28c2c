"""The provider's webhooks, kept with a work row each until they have been looked into."""

from dataclasses import asdict, fields
from datetime import datetime, timedelta

from pydantic import BaseModel, Field
from sqlalchemy import case, delete, exists, func, literal, or_, select
from sqlalchemy.dialects.postgresql import insert

from ledger.domain.events.charges import ChargeImported, OpenChargeImported
from ledger.domain.provider_states import ProviderWebhook
from ledger.store.database import Database
from ledger.store.tables import events, provider_notices, stream_ids, work

WEBHOOK_PREFIX = "notice:"  # stored in work rows, so it keeps this name
# Stripe sends one again for three days. Following it twice would cost only the calls.
KEPT_FOR = timedelta(days=7)

_n = provider_notices.c
_PRUNED_AT_ONCE = 5000
_IMPORTS = [kind.stored_as[0] for kind in (ChargeImported, OpenChargeImported)]


class WaitingWebhooks(BaseModel):
    ours: int = Field(description="About the ledger's own charges.")
    others: int = Field(description="About other code's payments. They give way to payments.")
    oldest_since: datetime | None


async def keep_webhook(database: Database, ledger_id: str, webhook: ProviderWebhook) -> None:
    """A second delivery changes nothing. Its own word decides only its lane, and nothing about money."""
    names_our_charge = exists().where(
        stream_ids.c.id.in_([webhook.payment_id, webhook.charge_id]),
        (events.c.stream == stream_ids.c.stream) & (events.c.version == 1) & events.c.type.not_in(_IMPORTS),
    )
    lane = case((or_(literal(webhook.ledger_id == ledger_id), names_our_charge), "lookups"), else_="others")
    kept = (
        insert(provider_notices)
        .values(asdict(webhook))
        .on_conflict_do_nothing()
        .returning(provider_notices.c.id, provider_notices.c.topic)
        .cte("kept")
    )
    to_do = select(WEBHOOK_PREFIX + kept.c.id, literal(0), lane).where(kept.c.topic != "other")
    queued = insert(work).from_select(["subject", "version", "lane"], to_do).returning(work.c.subject).cte("queued")
    await database.run(select(func.pg_notify("onceledger", "")).select_from(queued))


async def read_webhook(database: Database, subject: str) -> ProviderWebhook | None:
    columns = [provider_notices.c[field.name] for field in fields(ProviderWebhook)]
    rows = await database.run(select(*columns).where(provider_notices.c.id == subject.removeprefix(WEBHOOK_PREFIX)))
    return ProviderWebhook(*rows[0]) if rows else None


async def waiting_webhooks(database: Database) -> WaitingWebhooks:
    is_others, notice_id = work.c.lane == "others", func.substr(work.c.subject, len(WEBHOOK_PREFIX) + 1)
    figures = select(func.count().filter(~is_others), func.count().filter(is_others), func.min(_n.received_at))
    # As a range, which an index can serve: a semicolon is the character after a colon.
    is_webhook = (work.c.subject > WEBHOOK_PREFIX) & (work.c.subject < WEBHOOK_PREFIX[:-1] + ";")
    ((ours, others, oldest),) = await database.run(
        figures.join_from(work, provider_notices, _n.id == notice_id).where(is_webhook)
    )
    return WaitingWebhooks(ours=ours, others=others, oldest_since=oldest)


async def prune_webhooks(database: Database) -> bool:
    """Deletes old ones that have been followed, and says whether there may be more."""
    is_waiting = exists().where(work.c.subject == WEBHOOK_PREFIX + _n.id)
    old = select(_n.id).where(_n.received_at < func.now() - KEPT_FOR, ~is_waiting).limit(_PRUNED_AT_ONCE)
    return len(await database.run(delete(provider_notices).where(_n.id.in_(old)).returning(_n.id))) == _PRUNED_AT_ONCE
