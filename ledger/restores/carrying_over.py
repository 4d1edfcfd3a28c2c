"""Repeating, in a restored ledger, what the one that it replaces had taken back. The provider knows none of it."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select

from ledger.domain import ids
from ledger.domain.cleanup import CLEANUP_PREFIX
from ledger.domain.events.cleanups import CleanupCanceled
from ledger.domain.events.operations import ApiKeyRevoked
from ledger.domain.events.webhooks import WebhookEndpointRemoved
from ledger.domain.payment import Payment
from ledger.restores import rules
from ledger.service.cleanups import cancel_cleanup
from ledger.service.erasures import erase_tokens
from ledger.service.keys import KEYS_STREAM, Keys
from ledger.service.log import Caller, Log, fold
from ledger.service.recording import try_to_record
from ledger.service.views import View
from ledger.store.postgres import PostgresStore
from ledger.store.tables import payers
from ledger.webhooks.endpoints import WEBHOOKS_STREAM, Endpoints

_STREAMS_AT_ONCE = 500


class CarriedOver(View):
    revocations: int
    erasures: int
    removed_endpoints: int
    cancellations: int


class Ledgers(NamedTuple):
    """Nobody else writes to either. The replaced one is only read, and may be of an earlier format."""

    replaced: PostgresStore
    restored: PostgresStore


async def carry_over(ledgers: Ledgers, log: Log, endpoints: Endpoints, actor: str) -> CarriedOver:
    return CarriedOver(
        revocations=await _revoke_keys(ledgers, actor),
        erasures=await _erase_payers(ledgers, log, actor),
        removed_endpoints=await _remove_endpoints(ledgers, endpoints, actor),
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


async def _erase_payers(ledgers: Ledgers, log: Log, actor: str) -> int:
    """By digest: an address first seen after the backup has no token here, and catching up would bring it back."""
    digests = select(payers.c.digest).where(payers.c.erased)
    before, now = [{row.digest for row in await store.database.run(digests, timeout_seconds=None)} for store in ledgers]
    tokens = await ledgers.restored.payer_tokens(sorted(before - now))
    await erase_tokens(log, actor, tokens, "Erased after the backup that was restored.")
    return len(tokens)


async def _remove_endpoints(ledgers: Ledgers, endpoints: Endpoints, actor: str) -> int:
    history = (recorded.decode() for recorded in await ledgers.replaced.read_stream(WEBHOOKS_STREAM))
    removed = {event.endpoint_id for event in history if isinstance(event, WebhookEndpointRemoved)}
    revived = [endpoint.id for endpoint in await endpoints.all() if endpoint.id in removed]
    for endpoint_id in revived:
        await endpoints.remove(actor, endpoint_id)
    return len(revived)


async def _cancel_work(ledgers: Ledgers, log: Log, actor: str) -> int:
    subjects = await ledgers.restored.subjects_with_work()
    cleanups = [subject for subject in subjects if subject.startswith(CLEANUP_PREFIX)]
    streams, count = (
        list(filter(ids.is_payment_stream, subjects)),
        await _cancel_cleanups(ledgers, log, actor, cleanups),
    )
    for first in range(0, len(streams), _STREAMS_AT_ONCE):
        restored = await log.load_many(streams[first : first + _STREAMS_AT_ONCE])
        histories = await ledgers.replaced.read_streams(list(restored))
        for payment, history in zip(restored.values(), histories, strict=True):
            events = rules.cancellations(payment, fold(Payment(payment.stream), history))
            await try_to_record(log, actor, payment, events)
            count += len(events)
    return count


async def _cancel_cleanups(ledgers: Ledgers, log: Log, actor: str, streams: Collection[str]) -> int:
    count = 0
    for stream in streams:
        histories = [await store.read_stream(stream) for store in ledgers]
        was, is_now = (any(event.type == CleanupCanceled.stored_as[0] for event in history) for history in histories)
        if was and not is_now:
            await cancel_cleanup(log, Caller(actor), stream.removeprefix(CLEANUP_PREFIX))
            count += 1
    return count
