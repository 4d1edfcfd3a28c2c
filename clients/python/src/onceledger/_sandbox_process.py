"""`onceledger serve` on a throwaway folder."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import httpx

from onceledger._errors import LedgerError

_START_SECONDS = 300  # the first start on a machine may download PostgreSQL
_STOP_SECONDS = 60


@contextmanager
def serving(api_key: str) -> Iterator[str]:
    """Gives the ledger's URL once it answers."""
    command = [sys.executable, "-I", str(Path(__file__).with_name("_sandbox_keeper.py")), _program()]
    # A developer's own Stripe key or database must never reach a test, from the environment or from `.env`.
    variables = {name: value for name, value in os.environ.items() if not name.upper().startswith("ONCELEDGER_")}
    variables["ONCELEDGER_ADMIN_KEY"] = api_key
    with tempfile.TemporaryFile("a+b") as log:
        # In a session of its own, the keeper outlives a signal to the tests' whole group, and can tidy up.
        keeper = subprocess.Popen(
            command, env=variables, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
        )
        try:
            url = _address(keeper, log)
            httpx.get(f"{url}/readyz", timeout=_START_SECONDS, trust_env=False).raise_for_status()
            yield url
        finally:
            keeper.communicate(b"\n", _STOP_SECONDS)  # closing would not do, if a test has forked with the pipe open


def _program() -> str:
    """The tests' own environment comes first, as it may not be activated."""
    if found := shutil.which("onceledger", path=sysconfig.get_path("scripts")) or shutil.which("onceledger"):
        return str(Path(found).absolute())
    raise LedgerError(
        "A sandbox ledger needs the server's program, `onceledger`, which is not on PATH. The client does not include "
        "it. Install it with `uv tool install` and the path or git+ URL of Onceledger's repository."
    )


def _address(keeper: subprocess.Popen[bytes], log: IO[bytes]) -> str:
    deadline = time.monotonic() + _START_SECONDS
    while keeper.poll() is None and time.monotonic() < deadline:
        if found := re.search(r"serving a sandbox ledger at (http://\S+) ", _said(log)):
            return found[1]
        time.sleep(0.05)
    raise LedgerError(f"The sandbox ledger did not start. It said:\n{_said(log)}")


def _said(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace")
