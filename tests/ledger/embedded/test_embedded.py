"""`serve` with no database and no provider set."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import platformdirs
import pytest
from psycopg.conninfo import conninfo_to_dict

from ledger.embedded import programs
from ledger.embedded.programs import run
from ledger.embedded.server import EmbeddedPostgres
from ledger.store.schema import UnusableDatabase
from tests.support.client import order
from tests.support.postgres import reachable_folder, sql
from tests.support.servers import cut_power, postmaster
from tests.support.shop import Shop

CONTAINER = ("unshare", "--pid", "--mount", "--ipc", "--fork", "--mount-proc")


@pytest.fixture
def settings(embedded):
    return {"data_dir": embedded.data_dir, "provider_timeout": 2}


async def test_a_first_start_needs_nothing_and_its_data_outlives_every_kind_of_stop(embedded, serve, cli):
    instance = await serve()
    (key,) = set(re.findall(r"olk_\w+", instance.output))
    shop = instance.client
    shop.headers["Authorization"] = f"Bearer {key}"
    assert f"curl http://127.0.0.1:{instance.port}/v1/charges" in instance.output
    first = await shop.charge("order-1")

    cut_power(embedded)
    accepted = await Shop(None, shop).insist("/v1/charges", order("order-2"), "press-1")
    assert (await cli("show", "order-2", "--json")).json()["id"] == accepted.json()["id"]
    await shop.settled(accepted.json()["id"])

    shown = instance.output.count(key)
    await instance.kill()
    await instance.start()
    assert instance.output.count(key) == shown
    assert (await shop.refund(first["id"], amount=999))["status"] == "succeeded"

    assert await instance.stop() == 0
    assert not (embedded.cluster / "postmaster.pid").exists()
    assert "provider:stripe,ZAR,99.98,9.99,89.99" in (await cli("balances", "--csv")).out
    assert not (embedded.cluster / "postmaster.pid").exists()


def test_a_process_that_inherited_a_dead_servers_id_does_not_block_the_start(embedded):
    with embedded:
        sql(embedded.url, "CREATE TABLE kept AS SELECT 1")
        dead = postmaster(embedded).pid
        cut_power(embedded)
        lock = embedded.cluster / "postmaster.pid"
        lock.write_text(lock.read_text().replace(str(dead), str(os.getpid()), 1))

        embedded.ensure_running()
        assert sql(embedded.url, "TABLE kept") == [(1,)]


def _can_unshare():
    return shutil.which("unshare") and subprocess.run([*CONTAINER, "true"], capture_output=True).returncode == 0


@contextmanager
def container(data_dir):
    """A user of the folder with its own process ids, shared memory and path to it. It runs each line it is sent."""
    program = (
        "import sys, pathlib, psycopg; from ledger.embedded.server import EmbeddedPostgres\n"
        "server = EmbeddedPostgres(pathlib.Path('/mnt'))\n"
        "for line in sys.stdin: print(eval(line), flush=True)"
    )
    script = 'mount --bind "$1" /mnt && exec "$2" -c "$3"'
    command = [*CONTAINER, "sh", "-c", script, "sh", data_dir, sys.executable, program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(expression):
            print(expression, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield ask


def test_containers_that_share_a_folder_share_one_server(embedded):
    if not _can_unshare():
        pytest.skip("needs the right to make namespaces")
    started = "SELECT pg_postmaster_start_time()::text"
    started_there = f"psycopg.connect(server.url).execute({started!r}).fetchall()"
    with embedded:
        sql(embedded.url, "CREATE TABLE kept AS SELECT 1")
        with container(embedded.data_dir) as ask:
            ask("server.__enter__()")
            assert ask(started_there) == str(sql(embedded.url, started))

            cut_power(embedded)
            ask("server.ensure_running()")
            embedded.ensure_running()
            assert ask(started_there) == str(sql(embedded.url, started))
        embedded.ensure_running()  # the server went with its container
        assert sql(embedded.url, "TABLE kept") == [(1,)]

    with container(embedded.data_dir) as ask:
        with embedded:
            ask("server.__enter__()")
        assert sql(embedded.url, "TABLE kept") == [(1,)]
        assert ask("server.__exit__()") == "None"
    assert not (embedded.cluster / "postmaster.pid").exists()


def test_a_server_that_the_first_release_started_gets_no_second_beside_it(embedded):
    with embedded:
        pass
    options = f"-c listen_addresses= -c unix_socket_directories={embedded.cluster}"
    log = embedded.cluster / "server.log"
    run(embedded.programs() / "pg_ctl", "start", "-D", embedded.cluster, "-l", log, "-o", options).check_returncode()
    old = postmaster(embedded)
    with (embedded.data_dir / "postgres.users").open() as its_user:
        fcntl.flock(its_user, fcntl.LOCK_SH)
        with pytest.raises(UnusableDatabase, match="earlier release"), embedded:
            pass

    with embedded:
        assert postmaster(embedded) != old
    assert "not properly shut down" not in log.read_text()


def test_a_folder_whose_name_no_socket_can_have_still_works():
    with reachable_folder() as folder, EmbeddedPostgres(folder / ("Bücher, " + "long" * 30)) as server:
        link = Path(conninfo_to_dict(server.url)["host"])
        link.unlink()  # as whatever cleans /tmp would
        server.ensure_running()
        assert sql(server.url, "SELECT 1") == [(1,)]
    assert not link.parent.exists()


@pytest.fixture
def empty_home(monkeypatch, tmp_path):
    monkeypatch.setattr(programs, "server_user", lambda: None)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)


def test_downloaded_programs_are_kept_with_the_users_data_and_not_in_a_cache(monkeypatch, empty_home):
    monkeypatch.setattr(programs, "_download", lambda major, prefix, scratch: (prefix / "bin").mkdir(parents=True))

    assert programs.find_programs(99).is_relative_to(platformdirs.user_data_path())


def test_a_download_that_fails_names_the_version_and_the_cause(monkeypatch, empty_home):
    def download(major, prefix, scratch):
        raise ConnectionError("no route")

    monkeypatch.setattr(programs, "_download", download)
    with pytest.raises(UnusableDatabase, match=r"PostgreSQL 99 \(no route"):
        programs.find_programs(None, oldest=99)
