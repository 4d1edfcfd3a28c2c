"""Servers of a test's own, for it to kill."""

import asyncio
import shutil
import signal
import time
from contextlib import suppress
from subprocess import DEVNULL

import psutil
import redis

from tests.support.processes import free_port
from tests.support.waiting import eventually


class Redis:
    """On loopback, and keeping nothing on disk."""

    program = shutil.which("redis-server")

    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.process = None

    def ask(self, *command):
        with redis.Redis(port=self.port, host="127.0.0.1", retry=None) as client:
            return client.execute_command(*command)

    async def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = await asyncio.create_subprocess_exec(self.program, *options, stdout=DEVNULL)
        await eventually(self._answers)

    async def kill(self):
        if self.process.returncode is None:
            self.process.kill()
            await self.process.wait()

    def _answers(self):
        assert self.process.returncode is None
        with suppress(redis.ConnectionError):
            return self.ask("PING")


def postmaster(embedded):
    return psutil.Process(int((embedded.cluster / "postmaster.pid").read_text().split()[0]))


def cut_power(embedded):
    """The server and its children stop at one instant, so that none can tidy up after another."""
    (server := postmaster(embedded)).suspend()
    family = [server, *server.children()]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)
    while any(map(_is_alive, family)):
        time.sleep(0.01)


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
