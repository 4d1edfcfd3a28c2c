"""Times reconciling a month of other code's payments, for two sizes, one ten times the other.

The provider is the sandbox in this process, and its own time is left out. The target is growth in proportion.
"""

import argparse
import asyncio
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import uvloop

from api.settings import Settings
from api.wiring import open_services
from api.workflows.reconcile import ReconciliationRun, reconcile
from ledger.providers.stripe.sandbox import past_trade, protocol
from ledger.providers.stripe.sandbox.server import Sandbox
from ledger.providers.stripe.transport import Request

_END = datetime(2026, 1, 1, tzinfo=UTC)
_START = _END - timedelta(days=30)


class TimedSandbox(Sandbox):
    calls, cpu_seconds = 0, 0.0

    def serve(self, request: Request) -> protocol.Served:
        began = time.process_time()
        served = super().serve(request)
        self.calls, self.cpu_seconds = self.calls + 1, self.cpu_seconds + time.process_time() - began
        return served


async def measure(payments: int, folder: Path) -> dict[str, float]:
    """One payment in fifty has one of the sandbox's stories, and the others are plain sales."""
    sandbox, rng = TimedSandbox(folder / "provider.sqlite"), Random(0)
    period = _START.timestamp(), _END.timestamp()
    steps = past_trade.script(rng, *period, payments // 50, "usd", "odd-")
    steps += past_trade.script(rng, *period, payments - payments // 50, "usd", "plain-", [past_trade.Story(1)])
    sandbox.add_past_trade(sorted(steps, key=lambda step: step.at), "month")
    del steps
    provider = {"stripe_api_key": sandbox.api_key, "stripe_api_base": await sandbox.listen(), "stripe_rate_limit": 0}
    settings = Settings.model_validate({"data_dir": folder / "ledger", "database_url": None, **provider})
    seconds = {}
    async with open_services(settings, create=True) as services:
        for name, adopt in (("adopting", True), ("checking", False)):
            sandbox.calls, sandbox.cpu_seconds = 0, 0
            began, cpu = time.perf_counter(), time.process_time()
            result = await reconcile(services, ReconciliationRun("benchmark", _START, _END, adopt))
            if result.status == "failed" or result.differences:
                raise SystemExit(result.summary)
            seconds[name] = time.process_time() - cpu - sandbox.cpu_seconds
            wall = time.perf_counter() - began - sandbox.cpu_seconds
            print(f"{payments:,} payments, {name}: {wall:.0f} s, {seconds[name]:.1f} s of CPU, {sandbox.calls:,} calls")
    await sandbox.close()
    print(f"{payments:,} payments: at most {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB", flush=True)
    return seconds


def run(payments: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        Path(folder).chmod(0o755)  # the embedded PostgreSQL may run as another user
        return runner.run(measure(payments, Path(folder)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payments", type=int, default=100_000, help="in the larger month")
    payments = parser.parse_args().payments
    # A process to each size, so that each has its own peak of memory.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        small, large = pool.map(run, (payments // 10, payments))
    for name in small:
        print(f"{name}: {large[name] / small[name]:.1f} times the CPU for ten times the payments")


if __name__ == "__main__":
    main()
