"""Finding PostgreSQL's server programs, and a user who may run them."""

import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs
from filelock import FileLock

from ledger.store.schema import UnusableDatabase

OLDEST_MAJOR = 15
_DOWNLOADED_MAJOR = 17
_USUAL_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)


def server_user() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root, so root borrows an unprivileged user. Anyone else is themselves."""
    if os.geteuid() != 0:
        return None
    users = {user.pw_name: user for user in pwd.getpwall()}
    for name in ("postgres", "daemon", "nobody"):
        if name in users:
            return users[name]
    raise UnusableDatabase("PostgreSQL cannot run as root, and no other user exists. Set ONCELEDGER_DATABASE_URL.")


def run(program: Path, *arguments: str | Path, lock: int | None = None) -> subprocess.CompletedProcess[str]:
    """The program and all that it starts inherit the descriptor `lock`."""
    user = server_user()
    return subprocess.run(
        [program, *arguments],
        user=user.pw_uid if user else None,
        group=user.pw_gid if user else None,
        extra_groups=[] if user else None,
        pass_fds=() if lock is None else (lock,),
        cwd="/",
        # The server has no use for our secrets, nor for PG* settings meant for some other database.
        env={"PATH": os.defpath, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        start_new_session=True,
    )


def find_programs(major: int | None, oldest: int = OLDEST_MAJOR) -> Path:
    """The folder of `postgres`, `initdb` and `pg_ctl`, at the major version that the data needs, if any."""
    for folder in _candidates():
        found = _major_version(folder)
        if found and (found == major if major else found >= oldest):
            return folder
    return install_programs(major or max(oldest, _DOWNLOADED_MAJOR))


def _downloads() -> Path:
    """Data and no cache: a running server loads its libraries again for each connection."""
    # Root's own folders are out of the borrowed user's reach.
    name = "onceledger-programs"
    return Path("/var/lib") / name if server_user() else platformdirs.user_data_path(name)


def _candidates() -> Iterator[Path]:
    if on_path := shutil.which("postgres"):
        yield Path(on_path).resolve().parent
    for pattern in _USUAL_PLACES:
        yield from sorted(Path("/").glob(pattern), reverse=True)


def _major_version(folder: Path) -> int | None:
    if not all((folder / name).exists() for name in ("postgres", "initdb", "pg_ctl")):
        return None
    try:
        version = re.search(r"\) (\d+)", run(folder / "postgres", "--version").stdout)
    except OSError:  # as when the borrowed user cannot reach the folder
        return None
    return int(version[1]) if version else None


def install_programs(major: int) -> Path:
    """conda-forge's build, which is downloaded once."""
    home = _downloads()
    prefix = home / f"postgresql-{major}"
    finished = prefix / ".finished"
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "install.lock"):
        if not finished.exists():
            print(f"Installing PostgreSQL {major} from conda-forge into {prefix} (once)...", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                # On a thread, because the caller may already be inside an event loop.
                with TemporaryDirectory(dir=home) as downloads, ThreadPoolExecutor(1) as pool:
                    pool.submit(_download, major, prefix, Path(downloads)).result()
            except Exception as error:
                cause = str(error).partition("\n")[0]
                raise UnusableDatabase(
                    f"Could not install PostgreSQL {major} ({cause}). "
                    "Install it yourself, or set ONCELEDGER_DATABASE_URL."
                ) from error
            finished.touch()
    return prefix / "bin"


def _download(major: int, prefix: Path, downloads: Path) -> None:
    import asyncio

    import rattler

    async def download() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"postgresql {major}.*"],
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)

    asyncio.run(download())
