"""What `backup` and `restore` leave when they are killed."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from ledger.embedded import dumps
from ledger.embedded.new_file import new_file
from ledger.embedded.replacing import Replaceable
from tests.support.forked import Forked
from tests.support.postgres import sql
from tests.support.processes import environment
from tests.support.waiting import eventually


@pytest.fixture
def settings(embedded):
    return {"data_dir": embedded.data_dir}


async def kill_when(reached, folder, data_dir, *arguments):
    nowhere = [os.devnull] * 3
    command = Forked([*map(str, arguments)], environment({"data_dir": data_dir}), folder, *nowhere)
    await eventually(reached)
    os.killpg(command.pid, signal.SIGKILL)
    assert await command.wait() == -signal.SIGKILL


def processes_in(folder):
    return [p for p in psutil.process_iter(["cmdline"]) if str(folder) in " ".join(p.info["cmdline"] or ())]


async def test_a_killed_backup_or_restore_leaves_no_part_no_server_and_no_blank_ledger(embedded, cli, tmp_path):
    home, new, backups = embedded.data_dir, embedded.data_dir.with_name("new"), tmp_path / "backups"
    backups.mkdir()
    with embedded:
        assert (await cli("migrate")).code == 0
        with psycopg.connect(embedded.url) as holder:
            holder.execute("LOCK TABLE work")
            waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
            await kill_when(lambda: sql(embedded.url, waiting), tmp_path, home, "backup", backups)
        file = Path((await cli("backup", backups, "--json")).json()["file"])
        assert list(backups.iterdir()) == [file]
        assert dumps.major_version(file) == int((embedded.cluster / "PG_VERSION").read_text())

    for folder in (home, new):
        loading = (folder / "restoring" / "postgres" / "postmaster.pid").exists
        await kill_when(loading, tmp_path, folder, "restore", file, "--replace")
    await eventually(lambda: not processes_in(home.parent))
    assert not (home / "restoring").exists() and not list((new / "restoring").iterdir())

    for command in (("status",), ("serve", "--port", 0)):
        refused = await cli(*command, data_dir=new)
        assert refused.code == 2 and "did not finish" in refused.err
    assert (await cli("restore", file, data_dir=new)).code == 0
    assert not (new / "restoring").exists()


@pytest.mark.parametrize("moves_made", [0, 1, 2])
def test_a_restore_that_died_between_its_last_moves_is_finished_by_the_next_command(moves_made, tmp_path, monkeypatch):
    server, kept, rename, moves = Replaceable(tmp_path), tmp_path / "replaced-1", Path.rename, []
    draft = Replaceable(server.restoring)
    for cluster, name in ((server.cluster, "old"), (draft.cluster, "new")):
        (cluster / name).mkdir(parents=True)

    def move_then_die(path, target):
        moves.append(rename(path, target))
        if len(moves) > moves_made:
            raise SystemExit

    with monkeypatch.context() as patch, suppress(SystemExit):
        patch.setattr(Path, "rename", move_then_die)
        server.replace_with(draft, kept)
    assert server.restoring.exists()
    server.tidy()

    assert (server.cluster / "new").exists() and (kept / "postgres" / "old").exists()
    assert not server.restoring.exists()


def test_where_every_file_needs_a_name_the_next_backup_removes_only_an_abandoned_part(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    (tmp_path / ".onceledger-part-killed").write_bytes(b"PGDMP")

    with new_file(tmp_path / "slow") as slow, new_file(tmp_path / "quick"):
        slow.write(b"whole")

    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"slow": b"whole", "quick": b""}
