"""The real supervisor and roles, with less patience and a chore that hangs."""

import asyncio
import signal
import sys

import psutil

from tests.support.postgres import sql
from tests.support.processes import environment
from tests.support.waiting import eventually

SERVE = """
import asyncio
from api.runtime import chores, roles, serve, supervisor, vitals
from api.settings import load_settings

async def hang_once(services, stop):
    vitals.note_progress()
    if not (hung := services.settings.home.with_name("hung")).exists():
        hung.touch()
        await asyncio.Event().wait()

chores.project = hang_once
vitals.STALLED_SECONDS = 0.5
supervisor.MISSED_PULSES = 20
supervisor.PULSE_SECONDS = roles.PULSE_SECONDS = 0.1
serve.serve(load_settings(), ["projector"], "127.0.0.1", 0)
"""


async def test_a_role_is_restarted_when_a_chore_hangs_or_its_process_freezes(settings, database_url, tmp_path):
    def has_restarted(times):
        return sql(database_url, "SELECT 1 FROM heartbeats WHERE restarts >= %s", [times])

    server = await asyncio.create_subprocess_exec(sys.executable, "-c", SERVE, env=environment(settings), cwd=tmp_path)
    try:
        await eventually(lambda: has_restarted(1))
        (frozen,) = psutil.Process(server.pid).children()
        frozen.send_signal(signal.SIGSTOP)
        await eventually(lambda: has_restarted(2))
        assert not frozen.is_running()
    finally:
        for role in psutil.Process(server.pid).children():
            role.resume()
        server.terminate()
        assert await server.wait() == 0
