"""A private PostgreSQL that runs while any command is using it.

Containers that share the folder share no process ids, memory or /tmp. So they find and stop the server by its socket
in the folder, and know that it lives by a lock in the folder that each of its processes inherits.
"""

import fcntl
import os
import re
import shutil
import socket
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import IO, Self
from urllib.parse import quote

import psutil
import psycopg
from filelock import FileLock

from ledger.embedded.programs import OLDEST_MAJOR, find_programs, run, server_user
from ledger.store.schema import UnusableDatabase

_START_SECONDS = 60
_RECOVERY_SECONDS = 600
_SOCKET = ".s.PGSQL.5432"
# A socket's whole path may be only about 100 bytes long, and a comma would make it a list.
_USABLE_AS_HOST = re.compile(r"[\w/. -]{1,88}", re.ASCII)
_OPTIONS = "-c listen_addresses= -c unix_socket_directories=. -c unix_socket_permissions=0700 -c shared_buffers=256MB"
_FAST_SHUTDOWN = "COPY (SELECT WHERE false) TO PROGRAM 'read server < postmaster.pid && kill -INT $server'"


class EmbeddedPostgres:
    """Each user holds a shared lock, which dies with its process. The last one out stops the server."""

    def __init__(self, data_dir: Path, oldest_major: int = OLDEST_MAJOR) -> None:
        self.data_dir = data_dir.resolve()
        self.cluster = self._host = self.data_dir / "postgres"
        if not _USABLE_AS_HOST.fullmatch(str(self.cluster)):
            self._host = Path("/tmp") / f"onceledger-{sha256(bytes(self.data_dir)).hexdigest()[:16]}" / "postgres"
        self.url = f"postgresql://onceledger@/postgres?host={quote(str(self._host))}&port=5432"
        self._oldest_major = oldest_major

    def __enter__(self) -> Self:
        self.data_dir.mkdir(parents=True, exist_ok=True)
        with self._turn():
            self._stop_foreign_server()
        self._in_use = self._lock_file("users")
        try:
            fcntl.flock(self._in_use, fcntl.LOCK_SH)
            with self._turn():
                self._prepare()
            self.ensure_running()
        except BaseException:
            self._in_use.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._turn():
            self._in_use.close()
            with self._lock_file("users") as users:
                if try_lock(users):
                    self._stop()

    def programs(self) -> Path:
        version = self.cluster / "PG_VERSION"
        return find_programs(int(version.read_text()) if version.exists() else None, self._oldest_major)

    def ensure_running(self) -> None:
        with self._turn():
            self._link_host()
            if not self._wait_for_server():
                self._start()

    def _turn(self) -> FileLock:
        return FileLock(self.data_dir / "postgres.lock")

    def _lock_file(self, name: str) -> IO[str]:
        return (self.data_dir / f"postgres.{name}").open("a+")

    def _is_alive(self) -> bool:
        with self._lock_file("running") as running:
            return not try_lock(running, fcntl.LOCK_SH)

    @contextmanager
    def _server_lock(self) -> Iterator[int]:
        """For a program to inherit. It is held until the last process that has it ends, however that happens."""
        with self._lock_file("running") as running:
            fcntl.flock(running, fcntl.LOCK_EX)
            yield running.fileno()

    def _claim(self) -> tuple[str, str, str]:
        """The process id, socket folder and status that the last server gave of itself. It may be long dead."""
        lines = [""] * 8
        with suppress(FileNotFoundError):
            lines[:0] = (self.cluster / "postmaster.pid").read_text(errors="replace").splitlines()
        return lines[0], lines[4], lines[7].strip()

    def _answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            return probe.connect_ex(str(self._host / _SOCKET)) == 0

    def _wait_for_server(self) -> bool:
        """Whether one is ready. One that is starting, stopping or dying is waited for."""
        began = time.monotonic()
        while (answers := self._answers()) or self._is_alive():
            is_up = self._claim()[2] in ("ready", "standby")
            if is_up and answers:
                return True
            if time.monotonic() - began > (_START_SECONDS if is_up else _RECOVERY_SECONDS):
                raise UnusableDatabase(
                    f"A database server is using {self.cluster}, and does not answer here. "
                    "It may be frozen, or on another machine."
                )
            time.sleep(0.05)
        return False

    def _prepare(self) -> None:
        """Made aside and then renamed, so that a kill leaves no half-made cluster."""
        if self.cluster.exists():
            return
        initdb, draft = self.programs() / "initdb", self.data_dir / "postgres.new"
        self._wait_for_server()
        with self._server_lock() as lock:
            shutil.rmtree(draft, ignore_errors=True)
            _make_private(draft)
            made = run(initdb, "-D", draft, "-U", "onceledger", "-A", "trust", "-E", "UTF8", "--no-locale", lock=lock)
        if made.returncode:
            cause = made.stderr.strip().partition("\n")[0]
            hint = " Under root, ONCELEDGER_DATA_DIR must be reachable by other users." if server_user() else ""
            raise UnusableDatabase(f"Could not create the embedded database ({cause}).{hint}")
        draft.rename(self.cluster)

    def _start(self) -> None:
        pg_ctl, log = self.programs() / "pg_ctl", self.cluster / "server.log"
        with self._server_lock() as lock:
            # PostgreSQL takes any process with a dead server's id for itself, and then refuses to start.
            for stale in ("postmaster.pid", f"{_SOCKET}.lock"):
                (self.cluster / stale).unlink(missing_ok=True)
            patience = str(_RECOVERY_SECONDS)
            started = run(pg_ctl, "start", "-D", self.cluster, "-l", log, "-o", _OPTIONS, "-t", patience, lock=lock)
        if started.returncode:
            said = log.read_text(errors="replace") if log.exists() else started.stderr
            cause = said.rpartition("FATAL:")[2].strip().partition("\n")[0]
            raise UnusableDatabase(f"The embedded database did not start ({cause}). See {log}.")

    def _stop(self) -> None:
        """The server signals itself, as its process id may mean another process here."""
        self._link_host()
        deadline = time.monotonic() + _START_SECONDS
        while self._wait_for_server():
            if time.monotonic() > deadline:
                raise UnusableDatabase(f"The database in {self.cluster} did not stop.")
            with suppress(psycopg.Error), psycopg.connect(self.url, autocommit=True, connect_timeout=5) as connection:
                connection.execute(_FAST_SHUTDOWN)
            time.sleep(0.02)
        if self._host != self.cluster:
            shutil.rmtree(self._host.parent, ignore_errors=True)

    def _stop_foreign_server(self) -> None:
        """One that release 0.1.0 or a person started holds no lock, and has its socket elsewhere."""
        pid, sockets, _ = self._claim()
        if sockets in ("", "."):
            return
        with self._lock_file("users") as users:
            if not try_lock(users):
                raise UnusableDatabase(f"An earlier release is using the ledger in {self.data_dir}. Stop it first.")
        with suppress(ValueError, psutil.Error):
            if str(self.cluster) in psutil.Process(int(pid)).cmdline():
                stopped = run(self.programs() / "pg_ctl", "stop", "-D", self.cluster, "-m", "fast", "-t", "600")
                if stopped.returncode:
                    raise UnusableDatabase(f"The database in {self.cluster} did not stop.")
        (self.cluster / "postmaster.pid").unlink(missing_ok=True)

    def _link_host(self) -> None:
        if self._host != self.cluster:
            _make_private(self._host.parent)
            with suppress(FileExistsError):
                self._host.symlink_to(self.cluster)


def try_lock(file: IO[str] | IO[bytes], kind: int = fcntl.LOCK_EX) -> bool:
    """The lock lasts until the file is closed."""
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _make_private(folder: Path) -> None:
    """The server trusts whoever reaches its socket, so nobody else may enter the folder, or lead us to another."""
    user = server_user()
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (os.geteuid(), user and user.pw_uid):
        raise UnusableDatabase(f"{folder} belongs to someone else. Remove it, or run as its owner.")
    folder.chmod(0o700)
    if user:
        os.chown(folder, user.pw_uid, user.pw_gid)
