"""The service behind nginx and TLS, with deploy/nginx.conf as it stands but for its ports and paths."""

import asyncio
import re
import ssl
import subprocess
from contextlib import AsyncExitStack, suppress
from types import SimpleNamespace

import httpx
import orjson
import pytest

from tests.api.console.support import Document
from tests.support.client import ADMIN_KEY, order
from tests.support.postgres import reachable_folder
from tests.support.processes import free_port
from tests.support.provider import signature
from tests.support.repository import ROOT
from tests.support.waiting import PATIENCE_SECONDS, eventually

BEARER = {"Authorization": f"Bearer {ADMIN_KEY}"}


def write_configuration(folder, ports):
    text = (ROOT / "deploy/nginx.conf").read_text()
    text = re.sub(r"listen (\d+)", lambda found: f"listen 127.0.0.1:{ports[int(found[1])]}", text)
    text = re.sub(r"(server 127.0.0.1:)(\d+)", lambda found: f"{found[1]}{ports[int(found[2])]}", text)
    (folder / "onceledger.conf").write_text(re.sub("/etc/ssl/onceledger|/var/log/nginx", str(folder), text))
    scratch = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    http = f"access_log off; {scratch} include onceledger.conf;"
    main = f"daemon off; pid nginx.pid; error_log error.log; events {{}} http {{ {http} }}"
    (folder / "nginx.conf").write_text(main)
    certificate = "req -x509 -newkey rsa:2048 -nodes -keyout privkey.pem -out fullchain.pem -subj /CN=onceledger"
    names = ("-addext", "subjectAltName=IP:127.0.0.1")
    subprocess.run(["openssl", *certificate.split(), *names], cwd=folder, check=True, capture_output=True)


@pytest.fixture
async def proxy(serve):
    """A client for each of its ports."""
    ports = {number: free_port() for number in (443, 8443, 8444, 8001)}
    ports[8000] = (await serve(guard="enforce", guard_port=ports[8001])).port
    async with AsyncExitStack() as closing:
        write_configuration(folder := closing.enter_context(reachable_folder()), ports)
        nginx = await asyncio.create_subprocess_exec("nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr")
        closing.push_async_callback(nginx.wait)
        closing.callback(nginx.terminate)
        proxy = SimpleNamespace(tls=ssl.create_default_context(cafile=folder / "fullchain.pem"), folder=folder)
        for name, number in {"public": 443, "private": 8443, "guard": 8444}.items():
            url = f"https://127.0.0.1:{ports[number]}"
            client = httpx.AsyncClient(base_url=url, verify=proxy.tls, trust_env=False, timeout=PATIENCE_SECONDS)
            setattr(proxy, name, await closing.enter_async_context(client))

        async def is_ready():
            assert nginx.returncode is None
            with suppress(httpx.TransportError):
                return [(await one.get("/readyz")).status_code for one in (proxy.private, proxy.guard)] == [200, 401]

        await eventually(is_ready)
        yield proxy


async def answer_to(proxy, client, sent):
    """All that comes back until the proxy hangs up."""
    reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port, ssl=proxy.tls)
    writer.write(sent)
    try:
        return await asyncio.wait_for(reader.read(), 20)
    finally:
        writer.close()


async def test_a_charge_a_webhook_and_a_refund_in_the_console_pass_through(proxy, provider):
    api = proxy.private
    made = await api.post("/v1/charges", json=order(), headers=BEARER | {"Idempotency-Key": "press-1"})
    page = f"/console/charges/{made.json()['id']}/refund"
    assert (await api.get(made.headers["Location"], params={"wait": 30}, headers=BEARER)).json()["amount_captured"]

    answers = []

    async def deliver(event):
        body = orjson.dumps(event, option=orjson.OPT_INDENT_2)
        headers = {"Stripe-Signature": signature(body)}
        answers.append(await proxy.public.post("/v1/providers/stripe/webhook", content=body, headers=headers))

    await provider.tick(deliver)
    assert {answer.is_success for answer in answers} == {True}

    assert "Secure" in (await api.post("/console/sign-in", data={"key": ADMIN_KEY})).headers["Set-Cookie"]
    form = Document((await api.get(page)).text).fields
    assert (await api.post(page, data=form, headers={"Origin": str(api.base_url)})).status_code == 303
    await eventually(lambda: provider.all("refund"))
    assert provider.kept() == {"order-1": 0}
    logged = (proxy.folder / "onceledger.log").read_text()
    assert " req_" in logged and "/v1/" not in logged


async def test_an_order_sent_twice_through_the_guard_is_charged_once(proxy, provider):
    intent = {"amount": 4999, "currency": "zar", "payment_method": "pm_card_visa", "confirm": "true"}

    def pay():
        return proxy.guard.post("/v1/payment_intents", data=intent | {"metadata[order_id]": "order-1"}, headers=BEARER)

    first, again = await pay(), await pay()

    assert (first.json()["status"], again.headers["Onceledger-Repeat"]) == ("succeeded", "true")
    assert provider.times_charged() == {"order-1": 1}


async def test_the_proxy_turns_away_what_the_service_leaves_to_it(proxy):
    for path in ("/v1/charges", "/console", "/metrics"):
        assert (await proxy.public.get(path, headers=BEARER)).status_code == 404

    # White space is no part of a body's meaning, so only the size can be at fault.
    batch = orjson.dumps({"charges": [{"idempotency_key": "press-1", **order()}]}).ljust(4 * 2**20)
    assert (await proxy.private.post("/v1/charges/batch", content=batch, headers=BEARER)).is_success
    assert (await proxy.private.post("/v1/charges/batch", content=batch + b" ", headers=BEARER)).status_code == 413

    clients = (proxy.public, proxy.private, proxy.guard)
    for client in clients:
        assert "Too Large" in (await client.get("/healthz", headers={"X-Long": "x" * 9000})).text
    start = b"POST /v1/providers/stripe/webhook HTTP/1.1\r\nHost: onceledger\r\n"
    unfinished = (start, start + b"Content-Length: 10\r\n\r\n{")
    assert set(await asyncio.gather(*(answer_to(proxy, one, sent) for one in clients for sent in unfinished))) == {b""}
    assert [log.name for log in proxy.folder.glob("*.log") if "/v1/" in log.read_text()] == []
