"""The sandbox never saw the charges that were imported. It is told of each just before it is asked for it."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from ledger.domain.payment import Payment
from ledger.domain.refusals import Refusal
from ledger.payments.streams import PAYMENTS
from ledger.providers.stripe.sandbox.imported import steps_for
from ledger.providers.stripe.sandbox.server import Sandbox
from ledger.providers.stripe.transport import Request
from ledger.store.batching import MAX_BATCH
from projections.charges.imported import imported_between
from projections.engine.reader import Reader


class LedgerSandbox(Sandbox):
    def __init__(self, path: Path, reader: Reader) -> None:
        super().__init__(path)
        self._reader = reader

    async def before_reading(self, request: Request) -> None:
        await _tell_of_imports(self._reader, self, request)


async def _tell_of_imports(reader: Reader, sandbox: Sandbox, request: Request) -> None:
    params = request.params
    match request.path.split("/")[2:]:
        case ["charges" | "payment_intents", some_id] if not sandbox.holds(some_id):
            if stream := await reader.store.owner(some_id):
                await _copy(reader, sandbox, [stream])
        case [_] if "created" in params and "starting_after" not in params:
            bounds = {name[:2]: datetime.fromtimestamp(int(second), UTC) for name, second in params["created"].items()}
            # Catching up must not wait for the reports, and looks only for the ledger's own payments.
            with suppress(Refusal):
                async with reader.snapshot() as snapshot:
                    imported = await imported_between(snapshot, bounds.get("gt"), bounds.get("lt"))
                await _copy(reader, sandbox, {stream for stream, some_id in imported if not sandbox.holds(some_id)})


async def _copy(reader: Reader, sandbox: Sandbox, streams: Collection[str]) -> None:
    names = list(streams)
    for start in range(0, len(names), MAX_BATCH):
        batch = names[start : start + MAX_BATCH]
        for stream, history in zip(batch, await reader.store.read_streams(batch), strict=True):
            events = [(recorded.decode(), recorded.occurred_at) for recorded in history]
            for charge in PAYMENTS.fold(Payment(stream), history).charges:
                is_known = any(
                    map(sandbox.holds, filter(None, (charge.provider_payment_id, charge.provider_charge_id)))
                )
                if charge.is_imported and charge.amount_captured and not (is_known or charge.merged_into):
                    sandbox.add_past_trade(steps_for(charge, events), f"imported {charge.id}")
            await asyncio.sleep(0)
