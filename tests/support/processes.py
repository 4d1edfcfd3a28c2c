"""The `onceledger` program as real processes."""

import json
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx

from api.cli.running import system_user
from tests.support.client import Client
from tests.support.forked import Forked
from tests.support.waiting import eventually

ONCELEDGER = str(Path(sys.executable).with_name("onceledger"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment(settings):
    ours = {f"ONCELEDGER_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    return os.environ | ours


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


async def run_command(settings, folder, *arguments, typed=b""):
    with TemporaryDirectory() as scratch:
        stdin, out, err = (Path(scratch, name) for name in ("in", "out", "err"))
        stdin.write_bytes(typed)
        process = Forked([*map(str, arguments)], environment(settings), folder, stdin, out, err)
        try:
            return Finished(await process.wait(), out.read_bytes().decode(), err.read_bytes().decode())
        finally:
            process.kill()


class Instance:
    """`onceledger serve` and its children. It keeps its port, so `client` outlives a restart."""

    def __init__(self, settings, folder, only=None):
        self.settings, self.folder, self.only, self.port = settings, folder, only, free_port()
        self.client = Client(f"http://127.0.0.1:{self.port}")
        self.process = None
        self._log = folder / f"serve-{self.port}.log"

    @property
    def output(self):
        return self._log.read_text()

    async def start(self):
        """Returns once the API is ready, or at once if there is none."""
        arguments = ["serve", "--port", str(self.port), *(["--only", self.only] if self.only else [])]
        self._log.touch()
        self.process = Forked(arguments, environment(self.settings), self.folder, os.devnull, self._log, self._log)
        if "api" in (self.only or "api"):
            await eventually(self._is_ready)
        return self

    def signal(self, number):
        """To the children too."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    async def kill(self):
        if self.process and self.process.returncode is None:
            self.signal(signal.SIGKILL)
            self.process.kill()  # in case it does not yet lead its own group
            await self.process.wait()

    async def stop(self):
        self.process.terminate()
        return await self.process.wait()

    async def _is_ready(self):
        assert self.process.returncode is None, self.output
        with suppress(httpx.TransportError):
            return (await self.client.get("/readyz")).is_success
        return False


def typed_as(name):
    """The actor that a command records when it is given `--as name`."""
    return f"{name} (system user {system_user()})"
