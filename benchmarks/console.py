"""Times each search and page of the console on two ledgers, one ten times the size of the other.

python -m benchmarks.console --charges 1000000 --ledgers /var/tmp/console

Making the ledgers takes far longer than the timing. With --ledgers, a second run uses them again.
"""

import argparse
import re
import statistics
import time
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import uvloop

from benchmarks import shop_year
from benchmarks.big_ledger import small_and_large
from benchmarks.rig import Rig, running_rig

MOST_MILLISECONDS = 100
MOST_GROWTH = 2


class Agent:
    """Signed in to one ledger's console."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._cookie: dict[str, str] = {}

    async def sign_in(self) -> None:
        form = {"key": self._rig.http.headers["Authorization"].removeprefix("Bearer ")}
        async with self._rig.http.post("/console/sign-in", data=form, allow_redirects=False) as answer:
            self._cookie = {"Cookie": answer.headers["Set-Cookie"].partition(";")[0]}

    async def milliseconds(self, page: str) -> float:
        began = time.perf_counter()
        async with self._rig.http.get(f"/console{page}", headers=self._cookie) as answer:
            html = await answer.text()
        taken = (time.perf_counter() - began) * 1000
        if "sign-in" in answer.url.path or re.search("Reports are behind|matches nothing", html):
            raise RuntimeError(f"{page} did not show what was asked for")
        return taken

    def cpu_milliseconds(self) -> float:
        seconds = self._rig.cpu_seconds()
        return 1000 * (seconds["api"] + seconds["database"])

    async def pages(self) -> dict[str, str]:
        """By name. They look at the middle of the year, where neither end of an index helps."""
        middle = datetime.now(UTC) - shop_year.YEAR / 2
        listed = await self._read("/v1/charges", to=middle.isoformat(), status="succeeded")
        charge = next(charge for charge in listed["data"] if charge["attempt"] and charge["currency"] == "USD")
        (group,) = (await self._read("/v1/duplicates", confidence="certain", limit=1))["data"]
        buyer = shop_year.customer(int(charge["customer"].removeprefix("c-")))
        amount, last4, day = f"{charge['amount'] / 100:.2f}", charge["card"]["last4"], charge["created_at"][:10]
        hour = {"from": f"{middle:%Y-%m-%d %H:00}", "to": f"{middle + timedelta(hours=1):%Y-%m-%d %H:00}"}
        month = {"month": f"{middle:%Y-%m}"}
        plan = await self._rig.post(
            "/v1/cleanups", {"from": (middle - timedelta(days=7)).isoformat(), "to": middle.isoformat()}
        )
        await self._rig.post(
            "/v1/flags/provider_timeout", {"value": 10, "percent": 5, "reason": "A trial", "override_freeze": True}
        )
        searches = {
            "email": buyer.email.upper(),
            "reference": charge["reference"],
            "customer": buyer.id,
            "our id": charge["id"],
            "provider's id": charge["provider_payment_id"],
            "four digits": last4,
            "common amount": "29,99",
            "amount that no charge has": "12.34",
            "date": day,
            "amount and date": f"{amount} {day}",
            "amount and digits": f"{amount} {last4}",
            "all together": f"{buyer.email} $ {amount} ending {last4} on {day}",
        }
        pages: dict[str, tuple[str, dict[str, object]]] = {
            **{f"Search: {name}": ("/charges", {"q": words}) for name, words in searches.items()},
            "Search: amount, failed only": ("/charges", {"q": "29.99", "status": "failed"}),
            "Charges": ("/charges", {}),
            "Charges, a deep page": ("/charges", {"cursor": listed["next_cursor"]}),
            "Charges, holds only": ("/charges", {"status": "authorized"}),
            "Charge": (f"/charges/{charge['id']}", {}),
            "Charge, a duplicate": (f"/charges/{group['duplicates'][0]['id']}", {}),
            "Customer": ("/customer", {"id": buyer.id}),
            "Overview": ("", {}),
            "Overview, 30 days": ("", {"range": "30d"}),
            "Unsettled": ("/unsettled", {}),
            "Reviews": ("/reviews", {}),
            "Flags": ("/flags", {}),
            "Duplicates": ("/duplicates", {}),
            "Duplicates, since a date": ("/duplicates", {"from": day, "confidence": "certain"}),
            "Cleanup of a week": (f"/cleanups/{plan['id']}", {}),
            "Statement": ("/books", month),
            "Postings: charges": ("/books/postings", month | {"line": "charges", "currency": "USD"}),
            "Postings: disputes": ("/books/postings", month | {"line": "disputes", "currency": "USD"}),
            "Balances": ("/books/balances", {}),
            "Balances as of a date": ("/books/balances", {"as_of": day}),
            "Reconciliations": ("/books/reconciliations", {}),
            "Log": ("/log", {}),
            "Log, a rare type": ("/log", {"type": "DisputeRecorded"}),
            "Log, one hour": ("/log", {**hour}),
            "Log, manual actions": ("/log", {"people": 1}),
            "Log, one reference": ("/log", {"about": charge["reference"]}),
        }
        return {name: f"{path}?{urlencode(query)}" for name, (path, query) in pages.items()}

    async def _read(self, path: str, **query: str | int) -> Any:
        async with self._rig.http.get(path, params=query) as answer:
            return await answer.json()


async def measure(ledgers: dict[int, Path], rounds: int) -> None:
    async with AsyncExitStack() as closing:
        agents = [Agent(await closing.enter_async_context(running_rig(data_dir=home))) for home in ledgers.values()]
        for agent in agents:
            await agent.sign_in()
        pages = [await agent.pages() for agent in agents]
        small, large = ledgers
        print(
            f"Milliseconds on {small:,} and {large:,} charges: the median of {rounds} visits, then the first visit on"
        )
        print("the larger, then the mean CPU time of the API and the database, which a busy machine distorts less.")
        print(f"{'':30}{'small':>8}{'large':>8}{'growth':>8}{'first':>8}{'CPU small':>12}{'CPU large':>11}")
        misses = []
        for name in pages[0]:
            visits = [partial(agent.milliseconds, its[name]) for agent, its in zip(agents, pages, strict=True)]
            _, first = [await visit() for visit in visits]
            began = [agent.cpu_milliseconds() for agent in agents]
            # Turn and turn about, so that a busy moment on the machine counts against both.
            times = [[await visit() for visit in visits] for _ in range(rounds)]
            cpu = [(agent.cpu_milliseconds() - then) / rounds for agent, then in zip(agents, began, strict=True)]
            before, after = map(statistics.median, zip(*times, strict=True))
            figures = f"{before:8.1f}{after:8.1f}{after / before:8.2f}{first:8.0f}{cpu[0]:12.0f}{cpu[1]:11.0f}"
            print(f"{name:30}{figures}", flush=True)
            if after > MOST_MILLISECONDS or after > MOST_GROWTH * before:
                misses.append(name)
        print(f"Over {MOST_MILLISECONDS} ms, or over {MOST_GROWTH} times slower: {'; '.join(misses) or 'none'}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--charges", type=int, default=1_000_000, help="in the larger ledger; at least 50,000")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--ledgers", type=Path, help="a folder in which the ledgers stay")
    options = parser.parse_args()
    with small_and_large(options.charges, options.ledgers) as ledgers:
        uvloop.run(measure(ledgers, options.rounds))


if __name__ == "__main__":
    main()
