"""Rebuilding, verifying and replaying a big ledger with the real commands, beside the `eventsourcing` package.

    python -m benchmarks.audit --charges 1000000 --data-dir /var/tmp/big

A data directory that holds no ledger is filled first, and kept. Needs the `benchmarks` dependency group.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random

import psutil
import psycopg
import uvloop

from benchmarks.big_ledger import fill
from benchmarks.rival import rival
from ledger.embedded.server import EmbeddedPostgres
from ledger.store.database import Database
from ledger.store.postgres import PostgresStore
from ledger.store.records import Recorded
from projections.books.report import read_balances
from projections.engine.cuts import position_as_of
from projections.engine.reader import Reader

_ONCELEDGER = Path(sys.executable).with_name("onceledger")
_DECODED, _FOLLOWED = 60_000, 3000
_CUTS = 40


def run(url: str, label: str, events: int, *arguments: str | Path, out: Path | None = None) -> float:
    """Times a whole process, start-up included, and returns its events a second."""
    with Path(out or os.devnull).open("wb") as output:
        began = time.monotonic()
        environment = os.environ | {"ONCELEDGER_DATABASE_URL": url}
        process = subprocess.Popen([_ONCELEDGER, *arguments], env=environment, stdout=output)
        megabytes = _peak_megabytes(process)
    if process.returncode:
        raise SystemExit(f"{label} exited with {process.returncode}.")
    seconds = time.monotonic() - began
    print(f"{label:<22}{events / seconds:>9,.0f} events/s {seconds:>7.1f} s {megabytes:>6.0f} MB at most", flush=True)
    return events / seconds


def _peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    """Sampled, because the kernel's own figure would start from this process's size."""
    watched, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, watched.memory_info().rss)
        time.sleep(0.05)
    return peak / 2**20


async def _sample(url: str) -> tuple[int, list[Recorded]]:
    store = PostgresStore(Database(url))
    found = await store.head(), await store.read_log(0, _DECODED)
    await store.database.close()
    return found


async def _as_of_milliseconds(url: str) -> list[float]:
    """What `GET /v1/balances?as_of=` does, at moments spread over the log."""
    store, rng, taken = PostgresStore(Database(url)), Random(0), []
    reader, head = Reader(store), await store.head()
    for _ in range(_CUTS + 1):
        (event,) = await store.read_log(rng.randrange(head), 1)
        began = time.monotonic()
        cut = await position_as_of(store, event.recorded_at)
        async with reader.snapshot(at_least=cut) as snapshot:
            await read_balances(snapshot, cut)
        taken.append((time.monotonic() - began) * 1000)
    await store.database.close()
    return taken[1:]


@contextmanager
def _ledger(data_dir: Path | None, charges: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        with EmbeddedPostgres(data_dir or Path(scratch)) as database:
            with psycopg.connect(database.url) as connection:
                is_empty = connection.execute("SELECT to_regclass('events') IS NULL").fetchall()[0][0]
            if is_empty:
                fill(database.url, charges)
            yield database.url


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--charges", type=int, default=100_000, help="if the ledger has to be made")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--all", action="store_true", help="also a full verify, replay and export, which take longer")
    options = parser.parse_args()

    with _ledger(options.data_dir, options.charges) as url:
        events, sample = uvloop.run(_sample(url))
        print(f"{events:,} events", flush=True)
        with rival(url, sample) as theirs:
            # Before and after ours, so that a change in the machine's load tells on both sides.
            follows = [theirs.follows_per_second(_FOLLOWED)]
            rebuilds = run(url, "rebuild", events, "rebuild")
            follows.append(theirs.follows_per_second(_FOLLOWED))
            decodes = [theirs.decodes_per_second()]
            verifies = run(url, "verify --chain-only", events, "verify", "--chain-only")
            decodes.append(theirs.decodes_per_second())
        for what, rates, ours in (("follower", follows, rebuilds), ("read and decode", decodes, verifies)):
            measured = " and ".join(f"{rate:,.0f}" for rate in rates)
            print(f"eventsourcing {what}: {measured} events/s; ours is {ours / statistics.mean(rates):.1f} times that")
        taken = uvloop.run(_as_of_milliseconds(url))
        print(f"as_of balances: median {statistics.median(taken):.0f} ms, slowest {max(taken):.0f} ms", flush=True)

        if options.all:
            run(url, "verify", events, "verify")
            run(url, "replay", events, "replay")
            with tempfile.TemporaryDirectory() as scratch:
                run(url, "export", events, "export", out=(file := Path(scratch) / "log.jsonl"))
                run(url, "verify FILE", events, "verify", file)
                run(url, "replay FILE", events, "replay", file)


if __name__ == "__main__":
    main()
