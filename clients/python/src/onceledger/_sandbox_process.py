"""`onceledger serve` on a throwaway folder."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from onceledger._errors import LedgerError

_START_SECONDS = 300  # the first start on a machine may download PostgreSQL
_STOP_SECONDS = 60


@contextmanager
def serving(api_key: str) -> Iterator[str]:
    """Gives the ledger's URL once it answers."""
    command = [_program(), "serve", "--port", "0"]
    with tempfile.TemporaryDirectory(prefix="onceledger-sandbox-") as name:
        folder = Path(name)
        folder.chmod(0o711)  # under root, PostgreSQL runs as another user
        # A developer's own Stripe key or database must never reach a test, from the environment or from `.env`.
        variables = {name: value for name, value in os.environ.items() if not name.upper().startswith("ONCELEDGER_")}
        variables |= {"ONCELEDGER_DATA_DIR": str(folder / "data"), "ONCELEDGER_ADMIN_KEY": api_key}
        with (log := folder / "serve.log").open("wb") as output:
            server = subprocess.Popen(
                command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            url = _address(server, log)
            httpx.get(f"{url}/readyz", timeout=_START_SECONDS, trust_env=False).raise_for_status()
            yield url
        finally:
            server.terminate()
            server.wait(_STOP_SECONDS)


def _program() -> str:
    """The tests' own environment comes first, as it may not be activated."""
    if found := shutil.which("onceledger", path=sysconfig.get_path("scripts")) or shutil.which("onceledger"):
        return str(Path(found).absolute())
    raise LedgerError(
        "A sandbox ledger needs the server's program, `onceledger`, which is not on PATH. The client does not include "
        "it. Install it with `uv tool install` and the path or git+ URL of Onceledger's repository."
    )


def _address(server: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if found := re.search(r"serving a sandbox ledger at (http://\S+) ", log.read_text(errors="replace")):
            return found[1]
        time.sleep(0.05)
    raise LedgerError(f"The sandbox ledger did not start. It said:\n{log.read_text(errors='replace')}")
