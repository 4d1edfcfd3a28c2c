"""What uvicorn alone gets wrong: it waits for ever for a request, reads headers of any size, and drops the body of a
request that offers another protocol."""

import asyncio
import heapq
import time
from collections.abc import Iterable
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_CONNECTIONS = 10_000
MAX_HEAD_BYTES = 64 * 1024
REQUEST_SECONDS = 20
# Longer than a load balancer's, which would otherwise meet closed connections.
IDLE_SECONDS = 75


class Connection(HttpToolsProtocol):
    """Knows whose turn it is, ours or the client's, and since when."""

    most = MAX_CONNECTIONS
    _head_bytes: int | None = 0  # None once the headers are whole

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()
        if len(self.connections) > self.most:
            _make_room(self.connections, 1 + self.most // 16)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(f"Send at most {MAX_HEAD_BYTES // 1024} KiB of headers.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._expect_request()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._head_bytes = None
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._receiving = False
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self.since = time.monotonic()
        super().on_response_complete()

    def pause_writing(self) -> None:
        self.since = time.monotonic()
        super().pause_writing()

    @property
    def waits_for_client(self) -> bool:
        return self._receiving or self.flow.write_paused or self.cycle is None or self.cycle.response_complete

    def is_overdue(self, now: float) -> bool:
        return self.waits_for_client and now - self.since > (REQUEST_SECONDS if self._receiving else IDLE_SECONDS)

    def drop(self) -> None:
        """Closing politely would wait for the client to read."""
        self.connections.discard(self)
        self.transport.abort()

    def _parse(self, data: bytes | memoryview) -> None:
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                data = memoryview(data)[upgrade.args[0] :]
                self._decline_upgrade()

    def _decline_upgrade(self) -> None:
        """curl's `--http2` and Java's client offer HTTP/2, and the parser then skips the body.

        A server may ignore the offer (RFC 9110, 7.8), so a new parser reads the same head without it.
        """
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            raise httptools.HttpParserInvalidMethodError
        headers = b"".join(b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own
        self.parser.feed_data(b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, headers))

    def _expect_request(self) -> None:
        self.since = time.monotonic()
        self._receiving = True
        self._head_bytes = 0


def drop_overdue(connections: Iterable[Any]) -> None:
    now = time.monotonic()
    for connection in [connection for connection in connections if connection.is_overdue(now)]:
        connection.drop()


def _make_room(connections: Iterable[Any], count: int) -> None:
    """Those that have kept us waiting longest go, so that a newcomer always gets in."""
    waiting = (connection for connection in connections if connection.waits_for_client)
    for connection in heapq.nsmallest(count, waiting, key=lambda connection: connection.since):
        connection.drop()
