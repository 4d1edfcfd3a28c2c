"""Putting another database in the embedded one's place. The new one is made aside, and the old one is kept."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ledger.store.backup.dumps import sync_folder
from ledger.store.embedded.programs import run
from ledger.store.embedded.server import EmbeddedPostgres
from ledger.store.schema import UnusableDatabase


class Replaceable(EmbeddedPostgres):
    @contextmanager
    def draft(self) -> Iterator["Replaceable"]:
        """An empty data directory. While it lasts, any command that wants the database waits."""
        self.data_dir.mkdir(parents=True, exist_ok=True)
        with (self.data_dir / "postgres.users").open("w") as users:
            try:
                with self._turn():
                    fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UnusableDatabase("The ledger is in use. Stop `serve` and any other command first.") from None
            draft = Replaceable(self.data_dir / "restoring")
            draft._remove()  # what a killed restore left
            try:
                yield draft
            finally:
                draft._remove()

    def replace_with(self, draft: "Replaceable", keep_in: Path) -> bool:
        """Whether there was a database, which is now in `keep_in`."""
        draft._stop()
        self._stop()
        if existed := self.cluster.exists():
            keep_in.mkdir()
            self.cluster.rename(keep_in / self.cluster.name)
        draft.cluster.rename(self.cluster)
        sync_folder(self.data_dir)
        return existed

    def _remove(self) -> None:
        self._stop()
        shutil.rmtree(self.data_dir, ignore_errors=True)

    def _stop(self) -> None:
        """A server outlives a command that was killed."""
        if self._status():
            run(self.programs() / "pg_ctl", "stop", "-D", self.cluster, "-m", "fast", "-t", "600")
        if self._status():
            raise UnusableDatabase(f"The database in {self.cluster} did not stop. Nothing was changed.")
