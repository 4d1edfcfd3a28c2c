"""A private PostgreSQL that runs while any command is using it."""

import fcntl
import os
import re
import shutil
import stat
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Self
from urllib.parse import quote

import psutil
from filelock import FileLock

from ledger.store.embedded.programs import find_programs, run, server_user
from ledger.store.schema import UnusableDatabase

_START_SECONDS = 60


class EmbeddedPostgres:
    """Each user holds a shared lock, which dies with its process. The last one out stops the server."""

    def __init__(self, data_dir: Path) -> None:
        self.data_dir = data_dir.resolve()
        self.cluster = self.data_dir / "postgres"
        # Not in the data directory, because a socket's path may be only about 100 bytes long.
        self._sockets = Path("/tmp") / f"onceledger-{sha256(bytes(self.data_dir)).hexdigest()[:16]}"
        self.url = f"postgresql://onceledger@/postgres?host={quote(str(self._sockets))}&port=5432"

    def __enter__(self) -> Self:
        self.data_dir.mkdir(parents=True, exist_ok=True)
        with self._turn():
            self._in_use = (self.data_dir / "postgres.users").open("w")
            fcntl.flock(self._in_use, fcntl.LOCK_SH)
        self.ensure_running()
        return self

    def __exit__(self, *_: object) -> None:
        with self._turn(), self._in_use:
            try:
                fcntl.flock(self._in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return
            if self._status():
                run(self.programs() / "pg_ctl", "stop", "-D", self.cluster, "-m", "fast")
            with suppress(OSError):
                self._sockets.rmdir()

    def programs(self) -> Path:
        version = self.cluster / "PG_VERSION"
        return find_programs(int(version.read_text()) if version.exists() else None)

    def ensure_running(self) -> None:
        with self._turn():
            # As when the command that was waiting for it has been killed.
            while (status := self._status()) in ("starting", "stopping"):
                time.sleep(0.1)
            if status:
                return
            programs = self.programs()
            if not self.cluster.exists():
                self._create(programs)
            self._start(programs)

    def _turn(self) -> FileLock:
        return FileLock(self.data_dir / "postgres.lock")

    def _status(self) -> str | None:
        """What the server says of itself, such as "starting" or "ready". None if there is no server."""
        if not (lines := self._claim(self.cluster / "postmaster.pid")):
            return None
        return lines[7].strip() if len(lines) > 7 else "starting"

    def _claim(self, lock: Path) -> list[str]:
        """The lines of a lock file whose server is alive. After a crash its id may be a zombie's, or anyone's."""
        with suppress(OSError, ValueError, IndexError, psutil.Error):
            lines = lock.read_text().splitlines()
            if str(self.cluster) in psutil.Process(int(lines[0])).cmdline():
                return lines
        return []

    def _create(self, programs: Path) -> None:
        """Made aside and then renamed, so that a kill leaves no half-made cluster."""
        draft = self.data_dir / "postgres.new"
        shutil.rmtree(draft, ignore_errors=True)
        _make_private(draft)
        made = run(programs / "initdb", "-D", draft, "-U", "onceledger", "-A", "trust", "-E", "UTF8", "--no-locale")
        if made.returncode:
            cause = made.stderr.strip().partition("\n")[0]
            hint = " Under root, ONCELEDGER_DATA_DIR must be reachable by other users." if server_user() else ""
            raise UnusableDatabase(f"Could not create the embedded database ({cause}).{hint}")
        draft.rename(self.cluster)

    def _start(self, programs: Path) -> None:
        _make_private(self._sockets)
        log = self.cluster / "server.log"
        options = f"-c listen_addresses= -c unix_socket_directories={self._sockets} -c shared_buffers=256MB"
        deadline = time.monotonic() + _START_SECONDS
        while True:
            self._forget_dead_server()
            started = run(programs / "pg_ctl", "start", "-D", self.cluster, "-l", log, "-o", options, "-t", "600")
            if started.returncode == 0:
                return
            said = log.read_text(errors="replace") if log.exists() else started.stderr
            cause = said.rpartition("FATAL:")[2].strip().partition("\n")[0]
            # A killed server and its children take a moment to go, and no new one starts until they have.
            if not re.search("shared memory block|lock file .* exists", cause) or time.monotonic() > deadline:
                raise UnusableDatabase(f"The embedded database did not start ({cause}). See {log}.")
            time.sleep(0.2)

    def _forget_dead_server(self) -> None:
        """PostgreSQL takes any process with the old id for itself, and then refuses to start.

        It still finds a dead server's children, by their shared memory, so removing the files is safe.
        """
        for lock in (self.cluster / "postmaster.pid", self._sockets / ".s.PGSQL.5432.lock"):
            if not self._claim(lock):
                lock.unlink(missing_ok=True)


def _make_private(folder: Path) -> None:
    """The server trusts whoever reaches its socket, so the folder's owner and mode are the only guard."""
    user = server_user()
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (os.geteuid(), user and user.pw_uid):
        raise UnusableDatabase(f"{folder} belongs to someone else. Remove it, or run as its owner.")
    folder.chmod(0o700)
    if user:
        os.chown(folder, user.pw_uid, user.pw_gid)
