"""A body is read whole however it is framed, and a missing one never stands for `{}`."""

import asyncio
import json
import re
import shutil
from contextlib import asynccontextmanager

import pytest
from starlette.requests import Request

from api.http.bodies import read_body
from ledger.domain.refusals import Refusal
from tests.support.client import ADMIN_KEY, order
from tests.support.provider import signature
from tests.support.refused import refused

H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"
OFFERS = (H2C, "Upgrade: websocket\r\nConnection: upgrade\r\n", "Connection: upgrade\r\nUPGRADE: TLS/1.2\r\n", "")
FIVE = b'{"amount": 500}'


def head(path, key, more):
    known = f"Host: ledger\r\nAuthorization: Bearer {ADMIN_KEY}\r\nIdempotency-Key: {key}\r\n"
    return f"POST {path} HTTP/1.1\r\n{known}{more}\r\n".encode()


def sized(path, key, body, more=H2C):
    return head(path, key, f"{more}Content-Length: {len(body)}\r\n") + body


def chunked(path, key, body, more=H2C):
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:4], body[4:], b""))
    return head(path, key, f"{more}Transfer-Encoding: chunked\r\n") + chunks


@asynccontextmanager
async def connected(ledger):
    reader, writer = await asyncio.open_connection(ledger.base_url.host, ledger.base_url.port)
    try:
        async with asyncio.timeout(30):
            yield reader, writer
    finally:
        writer.close()


async def answer(reader):
    headers = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"content-length: (\d+)", headers)
    return int(headers.split()[1]), await reader.readexactly(int(length[1])) if length else b""


async def test_a_partial_refund_is_exact_whatever_protocol_is_offered_and_however_it_arrives(ledger, provider):
    charge = await ledger.charge(amount=100000)
    path = f"/v1/charges/{charge['id']}/refunds"
    ways = [(frame, offer) for frame in (sized, chunked) for offer in OFFERS]

    async with connected(ledger) as (reader, writer):
        writer.write(b"".join(frame(path, f"piped-{n}", FIVE, offer) for n, (frame, offer) in enumerate(ways)))
        answers = [await answer(reader) for _ in ways]
        for frame in (sized, chunked):
            for byte in frame(path, f"dripped-{frame.__name__}", FIVE):
                writer.write(bytes([byte]))
                await asyncio.sleep(0)
            answers.append(await answer(reader))
        writer.write(sized(path, "expecting", FIVE, f"{H2C}Expect: 100-continue\r\n").removesuffix(FIVE))
        assert await answer(reader) == (100, b"")
        writer.write(FIVE)
        answers.append(await answer(reader))

    assert [(status, json.loads(body)["amount"]) for status, body in answers] == [(202, 500)] * 11
    await ledger.settled(charge["id"])
    assert provider.kept() == {"order-1": 100000 - 11 * 500}


async def test_a_caller_that_has_finished_sending_still_gets_an_answer_with_no_body(ledger):
    async with connected(ledger) as (reader, writer):
        writer.write(b"HEAD /docs HTTP/1.1\r\nHost: ledger\r\n\r\n")
        writer.write_eof()
        assert (await reader.read()).startswith(b"HTTP/1.1 405")


async def test_every_door_reads_the_body_beside_an_offer_of_http2(ledger):
    batch = {"charges": [order(f"order-{n}", idempotency_key=f"key-{n}", description="x" * 400) for n in range(200)]}
    event = json.dumps({"id": "evt_1", "object": "event", "type": "ping", "livemode": False, "data": {"object": {}}})
    signed = f"{H2C}Stripe-Signature: {signature(event.encode())}\r\n"

    async with connected(ledger) as (reader, writer):
        writer.write(sized("/v1/charges/batch", "-", json.dumps(batch).encode()))
        assert [item["status"] for item in json.loads((await answer(reader))[1])["data"]] == [202] * 200
        writer.write(sized("/v1/providers/stripe/webhook", "-", event.encode(), signed))
        assert (await answer(reader))[0] == 200
        writer.write(sized("/console/sign-in", "-", f"key={ADMIN_KEY}".encode()))
        assert (await answer(reader))[0] == 303
        writer.write(b"CONNECT ledger:80 HTTP/1.1\r\nHost: ledger\r\n\r\n")
        assert (await answer(reader))[0] == 400


async def test_a_body_that_is_missing_or_cut_short_does_nothing(ledger, provider):
    paid, held = await ledger.charge("paid"), await ledger.charge("held", capture=False)
    await ledger.do("/v1/processing/pause", {"scope": "refunds", "reason": "Checking"})
    position = await ledger.services.store.head()

    for path in (f"/v1/charges/{paid['id']}/refunds", f"/v1/charges/{held['id']}/capture", "/v1/processing/resume"):
        assert refused(await ledger.post(path, headers={"Idempotency-Key": "empty"})) == (400, "invalid_request")
        for offer in (H2C, ""):
            # What did arrive is JSON, and would mean everything.
            short = sized(path, "short", b"{}   ", offer)[:-3]
            unended = head(path, "unended", f"{offer}Transfer-Encoding: chunked\r\n") + b"2\r\n{}\r\n"
            for request in (short, short[:-2], unended, head(path, "undeclared", offer) + FIVE):
                async with connected(ledger) as (reader, writer):
                    writer.write(request)
                    writer.write_eof()
                    assert not (await reader.read()).startswith(b"HTTP/1.1 2")

    assert await ledger.services.store.head() == position
    assert provider.kept() == {"paid": 4999}
    assert (await ledger.post(f"/v1/charges/{paid['id']}/refresh", headers={"Idempotency-Key": "look"})).is_success


async def test_a_short_body_is_refused_even_if_the_web_server_calls_it_whole():
    async def receive():
        return {"type": "http.request", "body": b"{}"}

    with pytest.raises(Refusal, match="2 of the 15 bytes"):
        await read_body(Request({"type": "http", "headers": [(b"content-length", b"15")]}, receive), 100)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
async def test_curl_asking_for_http2_charges_and_refunds_exactly(ledger, provider):
    async def post(path, body):
        headers = ("-H", f"Authorization: Bearer {ADMIN_KEY}", "-H", f"Idempotency-Key: {path}")
        arguments = ("-s", "--http2", "--noproxy", "*", *headers, "-d", json.dumps(body), f"{ledger.base_url}{path}")
        curl = await asyncio.create_subprocess_exec("curl", *arguments, stdout=asyncio.subprocess.PIPE)
        return await ledger.settled(json.loads((await curl.communicate())[0])["id"])

    charge = await post("/v1/charges", order(amount=100000))
    await post(f"/v1/charges/{charge['id']}/refunds", {"amount": 500})

    assert provider.kept() == {"order-1": 99500}


async def test_a_cancel_needs_no_body_as_it_can_lose_only_a_reason(ledger):
    hold = await ledger.charge(capture=False)

    answer = await ledger.post(f"/v1/charges/{hold['id']}/cancel", headers={"Idempotency-Key": "cancel-1"})

    assert answer.status_code == 202
