"""A real `onceledger serve` with its own PostgreSQL, and in this process a provider and a shop to keep it busy."""

import asyncio
import os
import socket
import sys
import tempfile
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from itertools import count, dropwhile, islice, takewhile
from pathlib import Path
from typing import Any

import aiohttp
import orjson
import psutil
import psycopg
from aiohttp import web

from ledger.embedded.server import EmbeddedPostgres
from ledger.providers.stripe.sandbox.forms import decode_form

_API_KEY = "admin-key-for-benchmarks"
_PAYMENTS_KEPT = 20_000


class CountingProvider:
    """Accepts every card and keeps only its latest payments, so that the cores are left to the service."""

    def __init__(self, latency_seconds: float) -> None:
        self.url = ""
        self.charged = 0
        self._latency_seconds = latency_seconds
        self._intents: OrderedDict[str, dict[str, Any]] = OrderedDict()

    async def handle(self, request: web.BaseRequest) -> web.Response:
        params = decode_form(await request.text())
        if self._latency_seconds:
            await asyncio.sleep(self._latency_seconds)
        match request.path.split("/")[3:]:
            case [] if request.method == "GET":
                return web.Response(body=orjson.dumps(self._page(request)), content_type="application/json")
            case [intent_id] if intent_id not in self._intents:
                return web.json_response({"error": {"code": "resource_missing"}}, status=404)
            case []:
                intent = {"id": f"pi_{os.urandom(12).hex()}", "object": "payment_intent", "created": int(time.time())}
                intent |= params | {"amount": int(params["amount"]), "status": "requires_confirmation"}
                self._intents[str(intent["id"])] = intent
                if len(self._intents) > _PAYMENTS_KEPT:
                    self._intents.popitem(last=False)
            case [intent_id]:
                intent = self._intents[intent_id]
            case [intent_id, _]:
                intent = self._intents[intent_id]
                card = {"brand": "visa", "last4": "4242", "fingerprint": intent_id[3:19]}
                charge = {"id": f"ch_{intent_id[3:]}", "payment_method_details": {"card": card}}
                charge |= {"created": int(time.time()), "amount_refunded": 0}
                intent |= {"status": "succeeded", "amount_received": intent["amount"], "latest_charge": charge}
                self.charged += 1
        return web.Response(body=orjson.dumps(intent), content_type="application/json")

    def _page(self, request: web.BaseRequest) -> dict[str, Any]:
        """Of a list of intents or charges since some time. Any other list is empty."""
        since, after = int(request.query.get("created[gte]", 0)), request.query.get("starting_after")
        rows = takewhile(lambda intent: intent["created"] >= since, reversed(self._intents.values()))
        if after:
            rows = islice(dropwhile(lambda intent: intent["id"][3:] != after[3:], rows), 1, None)
        if request.path == "/v1/charges":
            paid = {"captured": True, "object": "charge"}
            rows = (
                intent | paid | charge | {"payment_intent": intent["id"], "amount_captured": intent["amount"]}
                for intent in rows
                if (charge := intent.get("latest_charge"))
            )
        page = list(islice(rows, 101)) if request.path in ("/v1/charges", "/v1/payment_intents") else []
        return {"object": "list", "data": page[:100], "has_more": len(page) > 100}


class Rig:
    def __init__(
        self, http: aiohttp.ClientSession, provider: CountingProvider, service_pid: int, database: EmbeddedPostgres
    ) -> None:
        self.http = http
        self.provider = provider
        self._service = psutil.Process(service_pid)
        self._postgres = psutil.Process(int((database.cluster / "postmaster.pid").read_text().split()[0]))
        self.database = database
        self._run = os.urandom(3).hex()
        self._numbers = count()

    def order(self) -> dict[str, Any]:
        number = next(self._numbers)
        usual = {"currency": "ZAR", "customer": f"c-{self._run}-{number}", "payment_method": "pm_card_visa"}
        return {"reference": f"order-{self._run}-{number}", "amount": 1000 + number % 9000, **usual}

    async def post(self, path: str, body: dict[str, Any]) -> Any:
        headers = {"Idempotency-Key": os.urandom(16).hex()}
        async with self.http.post(path, data=orjson.dumps(body), headers=headers) as answer:
            return orjson.loads(await answer.read())

    async def post_batch(self, size: int) -> None:
        charges = [self.order() | {"idempotency_key": os.urandom(16).hex()} for _ in range(size)]
        answer = await self.post("/v1/charges/batch", {"charges": charges})
        if any(item["status"] != 202 for item in answer["data"]):
            raise RuntimeError("a charge of the batch was refused")

    async def checkout_seconds(self) -> float:
        """From the POST to the answer that says `succeeded`."""
        began = time.monotonic()
        charge = await self.post("/v1/charges", self.order())
        async with self.http.get(f"/v1/charges/{charge['id']}?wait=30") as answer:
            if (status := (await answer.json())["status"]) != "succeeded":
                raise RuntimeError(f"the charge is {status}")
        return time.monotonic() - began

    async def until_settled(self, charges: int) -> None:
        """Until the provider has made this many charges, and the projections show every one as settled."""
        while self.provider.charged < charges:
            await asyncio.sleep(0.02)
        while True:
            async with self.http.get("/v1/charges?status=pending&limit=1") as answer:
                page = await answer.json()
            if not page["data"] and not page.get("stale"):
                return
            await asyncio.sleep(0.02)

    async def until_projected(self) -> None:
        while True:
            async with self.http.get("/v1/charges?limit=1") as answer:
                if not (await answer.json()).get("stale"):
                    return

    @asynccontextmanager
    async def another_worker(self) -> AsyncIterator[None]:
        command = [*self._service.cmdline(), "--only", "worker"]
        worker = await asyncio.create_subprocess_exec(*command, env=self._service.environ(), cwd=self._service.cwd())
        try:
            yield
        finally:
            worker.terminate()
            await worker.wait()

    def cpu_seconds(self) -> dict[str, float]:
        api, worker, projector = sorted(self._service.children(), key=lambda child: child.pid)
        families = {"api": [api], "worker": [worker], "projector": [projector]}
        families["database"] = [self._postgres, *self._postgres.children()]
        return {name: sum(sum(member.cpu_times()[:4]) for member in family) for name, family in families.items()}

    def megabytes(self) -> float:
        """The service's proportional set size, which counts a shared page once."""
        family = [self._service, *self._service.children()]
        return sum(int(member.memory_full_info().pss) for member in family) / 2**20

    def api_megabytes(self) -> float:
        """All that the API's process has in memory, shared pages too."""
        return int(self._api.memory_info().rss) / 2**20

    @cached_property
    def _api(self) -> psutil.Process:
        return min(self._service.children(), key=lambda child: child.pid)

    def disk_bytes(self) -> int:
        with psycopg.connect(self.database.url) as connection:
            return int(connection.execute("SELECT pg_database_size(current_database())").fetchall()[0][0])


@asynccontextmanager
async def running_rig(
    latency_seconds: float = 0, data_dir: Path | None = None, **more_settings: str
) -> AsyncIterator[Rig]:
    provider = CountingProvider(latency_seconds)
    server = web.ServerRunner(web.Server(provider.handle, access_log=None), shutdown_timeout=0.1)
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0, backlog=2048).start()
    provider.url, port = f"http://127.0.0.1:{server.addresses[0][1]}", free_port()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        with EmbeddedPostgres(data_dir or Path(scratch)) as database, Path(scratch, "serve.log").open("w") as log:
            settings = {
                "DATABASE_URL": database.url,
                "ADMIN_KEY": _API_KEY,
                "STRIPE_API_KEY": "sk_test_benchmarks",
                "STRIPE_API_BASE": provider.url,
                "STRIPE_RATE_LIMIT": "0",
                "RECONCILE_EVERY": "0",
                **more_settings,
            }
            environment = {name: value for name, value in os.environ.items() if not name.startswith("ONCELEDGER_")}
            environment |= {f"ONCELEDGER_{name}": value for name, value in settings.items()}
            command = [str(Path(sys.executable).with_name("onceledger")), "serve", "--port", str(port)]
            service = await asyncio.create_subprocess_exec(
                *command, env=environment, cwd=scratch, stdout=log, stderr=log
            )
            try:
                async with aiohttp.ClientSession(
                    f"http://127.0.0.1:{port}",
                    headers={"Authorization": f"Bearer {_API_KEY}"},
                    connector=aiohttp.TCPConnector(limit=0),
                    raise_for_status=True,
                ) as http:
                    while not await _is_ready(http):
                        if service.returncode is not None:
                            raise RuntimeError(Path(log.name).read_text())
                        await asyncio.sleep(0.1)
                    rig = Rig(http, provider, service.pid, database)
                    await rig.checkout_seconds()
                    yield rig
            finally:
                with suppress(ProcessLookupError):
                    service.terminate()
                await service.wait()
                await server.cleanup()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def _is_ready(http: aiohttp.ClientSession) -> bool:
    with suppress(aiohttp.ClientError):
        async with http.get("/readyz"):
            return True
    return False
