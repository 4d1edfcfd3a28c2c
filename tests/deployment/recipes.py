"""The manual's recipes for roles and restoring, read from its pages and run without a superuser."""

import asyncio
import os
import re
from pathlib import Path

import psycopg
import pytest

from ledger.embedded.programs import OLDEST_MAJOR, install_programs, run, server_user
from tests.support.in_process import running_ledger
from tests.support.postgres import reachable_folder, sql
from tests.support.processes import ONCELEDGER, environment, free_port
from tests.support.repository import DOCS
from tests.support.shop import Shop

NEWEST_MAJOR = 18
PASSWORD = "a-password"


def recipes(page, heading):
    """The code blocks under a heading, each as its language and its text."""
    section = re.search(rf"^## {heading}\n(.*?)(?=^## |\Z)", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)
    return re.findall(r"```(\w+)\n(.*?)```", section[1], re.DOTALL)


class Server:
    """As a managed PostgreSQL is: its administrator may create roles and databases, and is no superuser."""

    def __init__(self, programs, port, folder):
        self.programs, self.port, self.folder = programs, port, folder

    def url(self, role, database):
        return f"postgresql://{role}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    async def follow(self, recipe, settings):
        language, text = recipe
        text = text.replace(":...@db/", f":{PASSWORD}@127.0.0.1:{self.port}/").replace("'...'", f"'{PASSWORD}'")
        psql = ["psql", "-X", "-v", "ON_ERROR_STOP=1", self.url("administrator", "postgres")]
        path = os.pathsep.join(map(str, (self.programs, Path(ONCELEDGER).parent, os.defpath)))
        process = await asyncio.create_subprocess_exec(
            *(psql if language == "sql" else ["sh", "-ec", text]),
            env=environment(settings) | {"PATH": path},
            cwd=self.folder,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate(text.encode() if language == "sql" else b"")
        assert process.returncode == 0, f"{text}\n{output.decode()}"


@pytest.fixture(params=[OLDEST_MAJOR, NEWEST_MAJOR])
def server(request, tmp_path):
    programs, port = install_programs(request.param), free_port()

    def must(program, *arguments):
        finished = run(programs / program, *arguments)
        assert finished.returncode == 0, finished.stderr

    with reachable_folder() as folder:
        if user := server_user():
            os.chown(folder, user.pw_uid, user.pw_gid)
        data = folder / "data"
        must("initdb", "-D", data, "-U", "postgres", "--auth-local=trust", "--auth-host=scram-sha-256", "--no-locale")
        must("pg_ctl", "-D", data, "-l", folder / "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start")
        try:
            role = f"CREATE ROLE administrator LOGIN CREATEROLE CREATEDB PASSWORD '{PASSWORD}'"
            sql(f"host={folder} port={port} user=postgres", role)
            yield Server(programs, port, tmp_path)
        finally:
            must("pg_ctl", "-D", data, "-m", "immediate", "stop")


@pytest.fixture
def database_url(server):
    return server.url("onceledger_service", "onceledger")


def check_roles(server, database):
    assert sql(server.url("onceledger_auditor", database), "SELECT count(*) > 0 FROM events") == [(True,)]
    for role, statement in (
        ("onceledger_service", "DELETE FROM events"),
        ("onceledger_service", "ALTER TABLE events DISABLE TRIGGER append_only"),
        ("onceledger_auditor", "SELECT email FROM payers"),
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sql(server.url(role, database), statement)


async def test_a_ledger_is_set_up_backed_up_and_restored_as_the_manual_says(server, settings, provider, cli):
    for recipe in recipes("operating/deploying.md", "Database roles"):
        await server.follow(recipe, settings)
    check_roles(server, "onceledger")
    back_up, *restore = recipes("operating/backup.md", "Your own PostgreSQL")

    async with running_ledger(settings) as ledger:
        shop = Shop(provider, ledger)
        await shop.buy_all(range(3))
        await shop.check()
        await server.follow(back_up, settings)
        await shop.buy_all(range(3, 6))
        await shop.check()

    for recipe in restore:
        await server.follow(recipe, settings)
    restored = {"database_url": server.url("onceledger_service", "onceledger_restored")}
    async with running_ledger(settings | restored) as ledger:
        shop.doors = [ledger]
        await shop.buy_all(range(8), press=2)
        await shop.check()
        await shop.refund_all(range(8))
        await shop.check()

    assert (await cli("rebuild", **restored)).code == 0
    check_roles(server, "onceledger_restored")
    verified = await cli("verify", database_url=server.url("onceledger_auditor", "onceledger_restored"))
    assert verified.code == 0, verified.err
