"""A throwaway ledger with its own database and sandbox, and real processes to run and kill."""

import asyncio
import os
import secrets
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, chdir, suppress
from pathlib import Path

from api.cli.output import heading
from api.demo.orders import TIMEOUT_SECONDS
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
        self._running: list[asyncio.subprocess.Process] = []

    async def serve(self, roles: str, port: int = 0) -> asyncio.subprocess.Process:
        command = (*_ONCELEDGER, "serve", "--only", roles, "--port", str(port))
        with self.log.open("a") as log:
            self._running.append(
                await asyncio.create_subprocess_exec(*command, stdout=log, stderr=log, process_group=0)
            )
        return self._running[-1]

    async def command(self, *arguments: str) -> None:
        heading(f"$ onceledger {' '.join(arguments)}")
        if await (await asyncio.create_subprocess_exec(*_ONCELEDGER, *arguments)).wait():
            raise self.failure("That command failed.")

    async def kill(self, instance: asyncio.subprocess.Process) -> None:
        self._running.remove(instance)
        with suppress(ProcessLookupError):
            os.killpg(instance.pid, signal.SIGKILL)
        await instance.wait()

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
        for instance in list(self._running):
            await self.kill(instance)


@asynccontextmanager
async def open_stage() -> AsyncIterator[Stage]:
    """Sets aside the user's own settings, `.env` included, so that no real ledger or card is touched."""
    with tempfile.TemporaryDirectory(prefix="onceledger-demo-") as scratch, chdir(scratch):
        Path(scratch).chmod(0o711)  # under root, the database runs as another user
        for name in [name for name in os.environ if name.upper().startswith(PREFIX)]:
            del os.environ[name]
        ours = {"DATA_DIR": scratch, "ADMIN_KEY": f"olk_{secrets.token_hex(24)}", "PROVIDER_TIMEOUT": TIMEOUT_SECONDS}
        ours |= {"RECONCILE_EVERY": 0, "ADOPT": False}  # the story brings the naive job's charges in by an import
        os.environ.update({PREFIX + name: str(value) for name, value in ours.items()})
        async with open_services(load_settings(), create=True) as services:
            stage = Stage(services, Path(scratch))
            try:
                yield stage
            finally:
                await stage.close()
