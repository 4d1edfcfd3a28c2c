"""Putting another database in the embedded one's place. The new one is made aside, and the old one is kept.

What a restore has done shows in the folder `restoring`, so that after a kill whoever comes next can finish or undo it.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ledger.embedded.new_file import sync_folder
from ledger.embedded.programs import OLDEST_MAJOR
from ledger.embedded.server import EmbeddedPostgres, try_lock
from ledger.store.schema import UnusableDatabase


class Replaceable(EmbeddedPostgres):
    @property
    def restoring(self) -> Path:
        return self.data_dir / "restoring"

    def exists(self) -> bool:
        """Whether there is a database here, or a restore that was to bring one."""
        return self.cluster.exists() or self.restoring.exists()

    @contextmanager
    def draft(self, oldest_major: int = OLDEST_MAJOR) -> Iterator["Replaceable"]:
        """An empty data directory. While it lasts, any command that wants the database waits."""
        self.data_dir.mkdir(parents=True, exist_ok=True)
        with self._lock_file("users") as users, self.tidied_if_killed():
            with self._turn():
                self._stop_foreign_server()
                if not try_lock(users):
                    raise UnusableDatabase("The ledger is in use. Stop `serve` and any other command first.")
                self._settle_restore()
                self.restoring.mkdir(exist_ok=True)
                sync_folder(self.data_dir)
            try:
                yield Replaceable(self.restoring, oldest_major)
            finally:
                self._settle_restore()

    @contextmanager
    def running_beside_draft(self) -> Iterator[str]:
        """The URL of the database that is about to be replaced. The draft holds the lock that its users would."""
        try:
            self.ensure_running()
            yield self.url
        finally:
            self._stop()

    def replace_with(self, draft: "Replaceable", keep_in: Path) -> bool:
        """Whether there was a database, which is now in `keep_in`, a new folder in the data directory."""
        draft._stop()
        self._stop()
        existed = self.cluster.exists()
        # From this moment the restore counts as done, whoever makes the last two moves.
        whole = draft.cluster.rename(self.restoring / f"whole.{keep_in.name}")
        try:
            sync_folder(self.restoring)
            self._settle_restore()
        except OSError:
            if whole.exists() and self.cluster.exists():  # it cannot be moved, as when it is a disk of its own
                whole.rename(draft.cluster)
            raise
        return existed

    @contextmanager
    def tidied_if_killed(self) -> Iterator[None]:
        """A small process waits for our word that all is well, and calls `tidy` if we die without giving it."""
        command = ["/bin/sh", "-c", 'read word || exec "$@"', "sh", sys.executable, "-m", __name__, str(self.data_dir)]
        quiet = subprocess.DEVNULL
        watcher = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
        )
        try:
            yield
        finally:
            watcher.communicate(b"\n")

    def tidy(self) -> None:
        """Does what a killed command would have done on its way out, unless another is here to do it."""
        with self._lock_file("users") as users, self._turn():
            if try_lock(users):
                self._stop()
                self._settle_restore()
            users.close()  # within the turn, or the next restore could find the ledger in use

    def _prepare(self) -> None:
        self._settle_restore()
        if self.restoring.exists():
            raise UnusableDatabase(
                f"A restore into {self.data_dir} did not finish, so there is no ledger. Run `onceledger restore` "
                f"again. To begin an empty ledger instead, delete {self.restoring}."
            )
        super()._prepare()

    def _settle_restore(self) -> None:
        """Where there is still no database, the emptied folder stays, so that no blank ledger takes its place."""
        if not self.restoring.exists():
            return
        for whole in self.restoring.glob("whole.*"):
            if self.cluster.exists():
                keep_in = self.data_dir / whole.name.removeprefix("whole.")
                keep_in.mkdir(exist_ok=True)
                self.cluster.rename(keep_in / self.cluster.name)
            whole.rename(self.cluster)
            sync_folder(self.data_dir)
        draft = Replaceable(self.restoring)
        draft._stop_foreign_server()
        draft._stop()
        for left in self.restoring.iterdir():
            if left.is_dir():
                shutil.rmtree(left)
            else:
                left.unlink()
        if self.cluster.exists():
            self.restoring.rmdir()


if __name__ == "__main__":
    Replaceable(Path(sys.argv[1])).tidy()
