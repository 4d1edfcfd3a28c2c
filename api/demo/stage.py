"""A throwaway ledger with its own database and sandbox, and its real processes."""

import asyncio
import os
import secrets
import signal
import socket
import sys
import tempfile
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, chdir, suppress
from pathlib import Path

import aiohttp

from api.cli.output import say
from api.settings import PREFIX, load_settings
from api.wiring import Services, open_services
from ledger.domain.refusals import Code, Refusal

_PATIENCE_SECONDS = 120
_ONCELEDGER = (sys.executable, "-m", "api.cli")


class Stage:
    def __init__(self, services: Services, folder: Path) -> None:
        self.services = services
        self.folder = folder
        self.log = folder / "serve.log"
        self.guard_url = f"http://127.0.0.1:{services.settings.guard_port}"
        self._service: asyncio.subprocess.Process | None = None

    async def serve(self, port: int) -> None:
        """Returns once the guard answers."""
        with self.log.open("a") as log:
            self._service = service = await asyncio.create_subprocess_exec(
                *_ONCELEDGER, "serve", "--port", str(port), stdout=log, stderr=log, process_group=0
            )
        async with aiohttp.ClientSession() as http:

            async def answers() -> bool:
                if service.returncode is not None:
                    raise self.failure("The service stopped.")
                with suppress(aiohttp.ClientError):
                    async with http.get(f"{self.guard_url}/v1/balance"):
                        return True
                return False

            await self.until(answers)

    async def keep_serving(self) -> None:
        if self._service:
            await self._service.wait()
        raise self.failure("The service stopped.")

    async def command(self, *arguments: str, only: str = "") -> None:
        """Shows the lines of its output that begin with `only`."""
        say(f"$ onceledger {' '.join(arguments)}")
        process = await asyncio.create_subprocess_exec(*_ONCELEDGER, *arguments, stdout=PIPE, stderr=PIPE)
        output, errors = await process.communicate()
        if process.returncode:
            raise Refusal(Code.INTERNAL_ERROR, f"That command failed: {errors.decode().strip()}")
        say(*(f"  {line}".rstrip() for line in output.decode().splitlines() if line.startswith(only)))

    async def until(self, reached: Callable[[], Awaitable[object]]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while not await reached():
                    await asyncio.sleep(0.05)
                return
        raise self.failure("The demo got stuck.")

    def failure(self, what: str) -> Refusal:
        last_line = self.log.read_text().strip().rpartition("\n")[2]
        return Refusal(Code.INTERNAL_ERROR, f"{what} The last line of its log: {last_line}")

    async def close(self) -> None:
        if self._service:
            with suppress(ProcessLookupError):
                os.killpg(self._service.pid, signal.SIGKILL)
            await self._service.wait()


@asynccontextmanager
async def open_stage() -> AsyncIterator[Stage]:
    """Sets aside the user's own settings, `.env` included, so that no real ledger or card is touched."""
    with tempfile.TemporaryDirectory(prefix="onceledger-demo-") as scratch, chdir(scratch):
        Path(scratch).chmod(0o711)  # under root, the database runs as another user
        for name in [name for name in os.environ if name.upper().startswith(PREFIX)]:
            del os.environ[name]
        ours: dict[str, object] = {"DATA_DIR": scratch, "ADMIN_KEY": f"olk_{secrets.token_hex(24)}"}
        ours |= {"GUARD": "enforce", "GUARD_PORT": _free_port()}
        ours |= {"RECONCILE_EVERY": 0, "ADOPT": False}  # the story brings the first run's charges in by an import
        os.environ.update({PREFIX + name: str(value) for name, value in ours.items()})
        os.environ["no_proxy"] = "127.0.0.1"  # Stripe's library would send even loopback calls to a proxy
        async with open_services(load_settings(), create=True) as services:
            stage = Stage(services, Path(scratch))
            try:
                yield stage
            finally:
                await stage.close()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
