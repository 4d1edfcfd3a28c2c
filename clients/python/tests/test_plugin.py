import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from onceledger import LedgerError
from onceledger.testing import SandboxLedger

SHOPS_TESTS = """
import sys, sysconfig

def test_that_needs_no_ledger():
    assert not {"onceledger", "httpx", "pydantic"} & set(sys.modules)
    sysconfig.get_path = lambda name: "."

def test_that_needs_one(sandbox_ledger):
    pass
"""


def test_the_plugin_loads_nothing_until_it_is_used_and_says_if_the_server_is_missing(tmp_path):
    (tmp_path / "test_shop.py").write_text(SHOPS_TESTS)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "onceledger"]

    run = subprocess.run(command, cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True, text=True)

    assert "1 passed, 1 error" in run.stdout
    assert "needs the server's program, `onceledger`" in run.stdout


def test_a_server_that_does_not_start_is_quoted_and_got_none_of_the_developers_settings(tmp_path, monkeypatch):
    (program := tmp_path / "onceledger").write_text('#!/bin/sh\necho "key=$ONCELEDGER_STRIPE_API_KEY, in $PWD"')
    program.chmod(0o755)
    monkeypatch.setattr("sysconfig.get_path", lambda name: os.fspath(tmp_path))
    monkeypatch.setenv("ONCELEDGER_STRIPE_API_KEY", "sk_live_mine")

    with pytest.raises(LedgerError, match=r"did not start. It said:\nkey=, in \S*onceledger-sandbox-"):
        SandboxLedger()


def test_a_run_that_is_killed_leaves_no_server_and_no_data(tmp_path):
    os.mkfifo(started := tmp_path / "started")
    (program := tmp_path / "onceledger").write_text(f'#!/bin/sh\necho "$$ $PWD" > "{started}"\nexec sleep 60')
    program.chmod(0o755)
    tests = f"import sysconfig, onceledger.testing as t; sysconfig.get_path = lambda _: '{tmp_path}'; t.SandboxLedger()"

    with subprocess.Popen([sys.executable, "-c", tests], start_new_session=True) as run:
        server, folder = started.read_text().split(maxsplit=1)
        os.killpg(run.pid, signal.SIGKILL)

    deadline = time.monotonic() + 30
    while Path(folder.strip()).exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    with pytest.raises(ProcessLookupError):
        os.kill(int(server), 0)
