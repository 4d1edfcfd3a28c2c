"""`onceledger duplicates FILE` against a bare csv.DictReader pass, each as a process of its own.

Every shape of file is measured at a tenth of the size and at the full size.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

_HEADER = (
    "id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Converted Amount,Converted Amount Refunded,"
    "Converted Currency,Decline Reason,Description,Fee,Refunded date (UTC),Statement Descriptor,Status,Seller Message,"
    "Taxes On Fee,Card ID,Customer ID,Customer Description,Customer Email,Invoice ID,Transfer,order_id (metadata)"
)
_BARE_PASS = "import csv, sys\nfor _ in csv.DictReader(open(sys.argv[1], newline='', encoding='utf-8')): pass"
_SHAPES = {
    "shop": "many customers, 2% charged twice",
    "one-customer": "one customer, one amount, a second apart: one group",
    "all-twice": "every order charged twice",
}


class Cost(NamedTuple):
    cpu_seconds: float
    megabytes: float


def _rows(shape: str, count: int) -> Iterator[list[str]]:
    draw, newest = random.Random(1), datetime(2026, 12, 18, tzinfo=UTC)
    order = customer = cents = 0
    for number in range(count):
        is_repeat = number % 2 if shape == "all-twice" else shape == "shop" and number and draw.random() < 0.02
        if not is_repeat:
            order = number
            customer, cents = (
                (0, 4999) if shape == "one-customer" else (draw.randrange(count), draw.randrange(1, 10**5))
            )
        failed = shape == "shop" and draw.random() < 0.04
        amount = f"{cents // 100}.{cents % 100:02}"
        created = (newest - timedelta(seconds=number)).isoformat(" ")[:19]
        yield [
            *(f"ch_{draw.getrandbits(96):024x}", created, amount, "0.00", "usd", "false" if failed else "true"),
            *(amount, "0.00", "usd", "", f"Order {order}", "0.30", "", "", "Failed" if failed else "Paid", "", "0.00"),
            *(f"pm_{customer:024}", f"cus_{customer:014}", "", f"buyer-{customer}@example.com", "", ""),
            f"order-{order}",
        ]


def _cost(*command: str | Path) -> Cost:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def _measure(shape: str, count: int, options: list[str]) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "payments.csv")
        with path.open("w", newline="", encoding="utf-8") as file:
            print(_HEADER, file=file)
            csv.writer(file).writerows(_rows(shape, count))
        bare = _cost(sys.executable, "-c", _BARE_PASS, path)
        report = _cost(Path(sys.executable).with_name("onceledger"), "duplicates", path, *options)
    print(
        f"  {count:>9,} rows: DictReader {bare.cpu_seconds:5.2f} s, report {report.cpu_seconds:5.2f} s "
        f"({report.cpu_seconds / bare.cpu_seconds:.1f} times), {report.megabytes:,.0f} MB",
        flush=True,
    )
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--shape", choices=_SHAPES, action="append", help="By default, all.")
    parser.add_argument("--output", choices=("table", "json", "csv"), default="table")
    given = parser.parse_args()
    options = [] if given.output == "table" else [f"--{given.output}"]
    print("CPU time, start-up included. The aim at a million rows: at most 6 times, under 1,000 MB.")
    for shape in given.shape or _SHAPES:
        print(f"{shape}: {_SHAPES[shape]}")
        small, large = (_measure(shape, count, options) for count in (given.rows // 10, given.rows))
        print(f"  Ten times the rows took {large.cpu_seconds / small.cpu_seconds:.1f} times as long.")


if __name__ == "__main__":
    main()
