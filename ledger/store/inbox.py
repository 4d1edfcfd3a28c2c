"""The provider's webhooks, kept with a work row each until they have been looked into."""

from dataclasses import asdict, fields

from sqlalchemy import func, literal, select
from sqlalchemy.dialects.postgresql import insert

from ledger.domain.provider_states import ProviderWebhook
from ledger.store.database import Database
from ledger.store.tables import provider_notices, work

WEBHOOK_PREFIX = "notice:"  # stored in work rows, so it keeps this name


async def keep_webhook(database: Database, webhook: ProviderWebhook) -> None:
    """A second delivery changes nothing."""
    kept = (
        insert(provider_notices)
        .values(asdict(webhook))
        .on_conflict_do_nothing()
        .returning(provider_notices.c.id, provider_notices.c.topic)
        .cte("kept")
    )
    to_do = select(WEBHOOK_PREFIX + kept.c.id, literal(0), literal("lookups")).where(kept.c.topic != "other")
    queued = insert(work).from_select(["subject", "version", "lane"], to_do).returning(work.c.subject).cte("queued")
    await database.run(select(func.pg_notify("onceledger", "")).select_from(queued))


async def read_webhook(database: Database, subject: str) -> ProviderWebhook | None:
    columns = [provider_notices.c[field.name] for field in fields(ProviderWebhook)]
    rows = await database.run(select(*columns).where(provider_notices.c.id == subject.removeprefix(WEBHOOK_PREFIX)))
    return ProviderWebhook(*rows[0]) if rows else None
