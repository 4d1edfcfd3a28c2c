"""Compares much work on one payment with the same work spread over many, and times checkouts meanwhile.

The worker, the projector and the sandbox share this process and its loop. CPU is theirs and the database's, less the
sandbox's. The targets are at most twice the CPU, and no checkout over a second.
"""

import argparse
import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path

import psutil
import structlog
import uvloop

from api.runtime.chores import project
from api.runtime.vitals import Vitals
from api.runtime.worker_chores import process
from api.settings import Settings
from api.wiring import Services, open_services
from api.workflows import cleanups
from api.workflows.reconcile import ReconciliationRun, reconcile
from benchmarks.reconciling import TimedSandbox
from ledger.cleanups.requests import NewCleanup
from ledger.cleanups.views import CleanupView
from ledger.domain.observe.export_rows import ExportedCharge
from ledger.embedded.server import EmbeddedPostgres
from ledger.payments.importing import import_charges
from ledger.payments.requests import NewCharge
from ledger.providers.stripe.sandbox import intents, refunds
from ledger.providers.stripe.sandbox.books import Books
from ledger.providers.stripe.sandbox.past_trade import TradeStep
from ledger.service.requests import OptionalReason
from ledger.service.runner import Caller
from projections.cleanups.reading import running_cleanups

_START = datetime(2026, 1, 1, tzinfo=UTC)
_RUN = ReconciliationRun("benchmark", _START, _START + timedelta(days=1), adopt=True, with_balance=False)
_CALLER = Caller("benchmark")


def _trade(order: int, refund_count: int, books: Books) -> None:
    params = {"amount": 100_000, "currency": "usd", "payment_method": f"pm_card_visa_{order}"}
    intent = intents.confirm(books, intents.create(books, params | {"metadata": {"order_id": f"order-{order}"}}), {})
    for _ in range(refund_count):
        refunds.refund(books, {"payment_intent": intent["id"], "amount": 1})


class Bench:
    def __init__(self, services: Services, sandbox: TimedSandbox, database: EmbeddedPostgres) -> None:
        self.services, self._sandbox = services, sandbox
        self._postgres = psutil.Process(int((database.cluster / "postmaster.pid").read_text().split()[0]))
        self._checkouts: list[tuple[float, float]] = []  # by the clock, and in this process's CPU time

    def add_trade(self, orders: list[int], refund_count: int) -> None:
        trades = (partial(_trade, order, refund_count) for order in orders)
        self._sandbox.add_past_trade([TradeStep(_START.timestamp() + n, t) for n, t in enumerate(trades)], "trade")

    async def import_trade(self) -> None:
        """As from an export, which names each charge and not its intent."""
        rows = []
        for intent in self._sandbox.books.objects.newest_first("payment_intent"):
            order, at = intent["metadata"]["order_id"], datetime.fromtimestamp(intent["created"], UTC)
            rows.append(ExportedCharge(intent["latest_charge"], at, intent["amount"], "USD", reference=order))
        await import_charges(self.services.log, "benchmark", rows[::-1])

    async def reconcile(self) -> None:
        if (result := await reconcile(self.services, _RUN)).status == "failed" or result.differences:
            raise SystemExit(result.summary)

    async def measure(self, name: str, work: Awaitable[None]) -> float:
        began, cpu, calls = time.monotonic(), self._cpu_seconds(), self._sandbox.calls
        async with asyncio.TaskGroup() as tasks:
            checkouts = tasks.create_task(self._check_out())
            await work
            async with self.services.reader.snapshot(at_least=await self.services.store.head()):
                checkouts.cancel()
        cpu, calls = self._cpu_seconds() - cpu, self._sandbox.calls - calls
        slowest, dearest = map(max, zip(*self._checkouts, strict=True))
        print(f"{name}: {cpu:.1f} s of CPU, {time.monotonic() - began:.0f} s, {calls:,} calls")
        print(f"  the slowest checkout: {slowest:.2f} s, or {dearest:.2f} s of CPU time", flush=True)
        return cpu

    def _cpu_seconds(self) -> float:
        database = sum(sum(each.cpu_times()[:4]) for each in (self._postgres, *self._postgres.children()))
        return time.process_time() - self._sandbox.cpu_seconds + float(database)

    async def _check_out(self) -> None:
        for n in count():
            began, order = time.monotonic(), {"reference": f"new-{n}", "customer": f"c-{n}", "amount": 500 + n}
            cpu = time.process_time()
            request = NewCharge.model_validate(order | {"currency": "USD", "payment_method": "pm_card_visa"})
            location = (await self.services.payments.charge(_CALLER, request)).location or ""
            while (await self.services.log.find(location.rpartition("/")[2]))[1].is_open:
                await asyncio.sleep(0.05)
            self._checkouts.append((time.monotonic() - began, time.process_time() - cpu))
            await asyncio.sleep(0.5)


@asynccontextmanager
async def _bench() -> AsyncIterator[Bench]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # the embedded PostgreSQL may run as another user
        sandbox, stop = TimedSandbox(Path(folder, "provider.sqlite")), asyncio.Event()
        provider = {"stripe_api_key": sandbox.api_key, "stripe_api_base": await sandbox.listen()}
        with EmbeddedPostgres(Path(folder)) as database:
            settings = Settings.model_validate({"database_url": database.url, "stripe_rate_limit": 0, **provider})
            async with open_services(settings, serving=True, create=True) as services, asyncio.TaskGroup() as tasks:
                await services.provider()
                for chore in (process, project):
                    with Vitals("worker").watching(chore.__name__):
                        tasks.create_task(chore(services, stop))
                yield Bench(services, sandbox, database)
                stop.set()
        await sandbox.close()


async def clean_up(size: int, spread: bool) -> float:
    size -= 1  # of an order's charges, one is kept

    async def refund_all(services: Services) -> None:
        plan = (await cleanups.plan(services, _CALLER, NewCleanup.model_validate({}))).view_as(CleanupView)
        await cleanups.apply(services, _CALLER, plan.id, OptionalReason.model_validate({}))
        while await running_cleanups(services.database):
            await asyncio.sleep(0.25)
        if (refunded := len((await cleanups.show(services, plan.id, size, only="refunded")).items)) != size:
            raise SystemExit(f"{refunded} of {size} were refunded")

    async with _bench() as bench:
        bench.add_trade([*range(size)] * 2 if spread else [0] * (size + 1), 0)
        await bench.import_trade()
        name = f"{size:,} orders charged twice" if spread else f"One order with {size:,} duplicates"
        return await bench.measure(name, refund_all(bench.services))


async def reconcile_refunds(size: int, spread: bool) -> float:
    async with _bench() as bench:
        bench.add_trade([*range(size)] if spread else [0], 1 if spread else size)
        name = f"{size:,} charges with a refund" if spread else f"One charge with {size:,} refunds"
        return await bench.measure(name, bench.reconcile())


_CASES: dict[str, Callable[[int, bool], Awaitable[float]]] = {"cleanup": clean_up, "reconcile": reconcile_refunds}


async def compare(case: str, size: int) -> None:
    spread, one = await _CASES[case](size, True), await _CASES[case](size, False)
    print(f"{case}: {one / spread:.2f} times the CPU on one payment")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=_CASES)
    parser.add_argument("--size", type=int, default=1000)
    given = parser.parse_args()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    uvloop.run(compare(given.case, given.size))


if __name__ == "__main__":
    main()
