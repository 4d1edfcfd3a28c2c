"""Repeating, in a restored ledger, what the one that it replaces had taken back. The provider knows none of it."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select

from ledger.access.keys import Keys
from ledger.access.rules import KEYS_STREAM
from ledger.cleanups.commands import cancel_cleanup
from ledger.cleanups.rules import CLEANUP_PREFIX
from ledger.domain import ids
from ledger.domain.events.books import CustomerErased
from ledger.domain.events.cleanups import CleanupCanceled
from ledger.domain.events.operations import ApiKeyRevoked
from ledger.domain.events.reviews import ReviewResolved
from ledger.domain.events.webhooks import WebhookEndpointRemoved, WebhookSecretSet
from ledger.domain.payment import Payment
from ledger.payments.erasures import customer_writes, erase_tokens
from ledger.payments.recording import try_to_record
from ledger.payments.repository import PaymentRepository
from ledger.payments.streams import PAYMENTS
from ledger.restores import rules
from ledger.service.runner import Caller
from ledger.service.views import View
from ledger.shop_webhooks.deliveries import webhook_endpoints
from ledger.shop_webhooks.endpoints import WEBHOOKS_STREAM, Endpoints
from ledger.store.batching import MAX_BATCH
from ledger.store.payers import draw_tokens, erased_digests
from ledger.store.postgres import PostgresStore
from ledger.store.records import Append
from ledger.store.tables import events


class CarriedOver(View):
    revocations: int
    erasures: int
    removed_endpoints: int
    renewed_secrets: int
    cancellations: int


class Ledgers(NamedTuple):
    """Nobody else writes to either. The replaced one is only read, and may be of an earlier format."""

    replaced: PostgresStore
    restored: PostgresStore


async def carry_over(ledgers: Ledgers, log: PaymentRepository, endpoints: Endpoints, actor: str) -> CarriedOver:
    await _erase_customers(ledgers, log, actor)
    return CarriedOver(
        revocations=await _revoke_keys(ledgers, actor),
        erasures=await _erase_payers(ledgers, log, actor),
        removed_endpoints=await _remove_endpoints(ledgers, endpoints, actor),
        renewed_secrets=await _renew_secrets(ledgers, endpoints, actor),
        cancellations=await _cancel_work(ledgers, log, actor),
    )


async def _revoke_keys(ledgers: Ledgers, actor: str) -> int:
    history = (recorded.decode() for recorded in await ledgers.replaced.read_stream(KEYS_STREAM))
    revoked = {event.key_id for event in history if isinstance(event, ApiKeyRevoked)}
    keys = Keys(ledgers.restored, None)
    revived = [key.id for key in await keys.all() if key.id in revoked and not key.revoked_at]
    for key_id in revived:
        await keys.revoke(actor, key_id)
    return len(revived)


async def _erase_payers(ledgers: Ledgers, log: PaymentRepository, actor: str) -> int:
    """By digest: an address first seen after the backup has no token here, and catching up would bring it back."""
    before, now = [await erased_digests(store.database) for store in ledgers]
    tokens = await draw_tokens(ledgers.restored.database, sorted(before - now))
    await erase_tokens(log, actor, tokens, "Erased after the backup that was restored.")
    return len(tokens)


async def _erase_customers(ledgers: Ledgers, log: PaymentRepository, actor: str) -> None:
    """Each at its own time, which says from which of their charges no address may be taken."""
    erasures = select(events.c.occurred_at, events.c.data).where(events.c.type == CustomerErased.stored_as[0])
    before, now = [set(await store.database.run(erasures, timeout_seconds=None)) for store in ledgers]
    for at, data in sorted(before - now):
        writes = await customer_writes(log, [CustomerErased.model_validate_json(data).customer])
        await log.store.append(Append(writes, actor, at))


async def _remove_endpoints(ledgers: Ledgers, endpoints: Endpoints, actor: str) -> int:
    history = (recorded.decode() for recorded in await ledgers.replaced.read_stream(WEBHOOKS_STREAM))
    removed = {event.endpoint_id for event in history if isinstance(event, WebhookEndpointRemoved)}
    revived = [endpoint.id for endpoint in await endpoints.all() if endpoint.id in removed]
    for endpoint_id in revived:
        await endpoints.remove(actor, endpoint_id)
    return len(revived)


async def _renew_secrets(ledgers: Ledgers, endpoints: Endpoints, actor: str) -> int:
    """The shop has only the new secret, and the old one may have leaked."""
    before, now = [await _last_renewals(store) for store in ledgers]
    newer = {name for name, at in before.items() if name not in now or at > now[name]}
    renewed = newer & {endpoint.id for endpoint in await endpoints.all()}
    stored = select(webhook_endpoints.c.id, webhook_endpoints.c.encrypted).where(webhook_endpoints.c.id.in_(renewed))
    for row in await ledgers.replaced.database.run(stored) if renewed else ():
        await endpoints.store_secret(actor, row.id, row.encrypted)
    return len(renewed)


async def _last_renewals(store: PostgresStore) -> dict[str, datetime]:
    history = ((recorded.decode(), recorded.occurred_at) for recorded in await store.read_stream(WEBHOOKS_STREAM))
    return {event.endpoint_id: at for event, at in history if isinstance(event, WebhookSecretSet)}


async def _cancel_work(ledgers: Ledgers, log: PaymentRepository, actor: str) -> int:
    subjects = await ledgers.restored.subjects_with_work()
    cleanups = [subject for subject in subjects if subject.startswith(CLEANUP_PREFIX)]
    streams = list(filter(ids.is_payment_stream, subjects))
    count = await _cancel_cleanups(ledgers, log, actor, cleanups)
    for first in range(0, len(streams), MAX_BATCH):
        restored = await log.load_many(streams[first : first + MAX_BATCH])
        histories = await ledgers.replaced.read_streams(list(restored))
        for payment, history in zip(restored.values(), histories, strict=True):
            called_off = rules.cancellations(payment, PAYMENTS.fold(Payment(payment.stream), history))
            await try_to_record(log, actor, payment, called_off)
            count += sum(not isinstance(event, ReviewResolved) for event in called_off)
    return count


async def _cancel_cleanups(ledgers: Ledgers, log: PaymentRepository, actor: str, streams: Collection[str]) -> int:
    count = 0
    for stream in streams:
        histories = [await store.read_stream(stream) for store in ledgers]
        was, is_now = (any(event.type == CleanupCanceled.stored_as[0] for event in history) for history in histories)
        if was and not is_now:
            await cancel_cleanup(log, Caller(actor), stream.removeprefix(CLEANUP_PREFIX))
            count += 1
    return count
