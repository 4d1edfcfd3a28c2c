"""Fills an empty ledger with a year of charges, by COPY. No provider knows them.

python -m benchmarks.big_ledger --charges 1000000 --data-dir /var/tmp/big
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path

import psycopg
import uvloop

from api.cli.output import progress_bar
from api.settings import Settings
from api.wiring import database_url, open_services
from benchmarks import shop_year
from ledger.domain.events.operations import LedgerOpened
from ledger.payments.repository import PaymentRepository
from ledger.service.identity import LEDGER_STREAM
from ledger.store.answers import pack
from ledger.store.chain import FIRST_PREVIOUS_HASH, hashed_time, link
from ledger.store.database import Database
from ledger.store.records import Recorded, StoredAnswer
from ledger.store.schema import migrate
from projections.engine.rebuild import rebuild

_COLUMNS = {
    "events": Recorded._fields,
    "idempotency_keys": StoredAnswer._fields,
    "stream_ids": ("id", "stream"),
    "payers": ("token", "digest", "email"),
}

# With the statements that would make each again. Building an index once is far quicker than growing it.
_INDEXES = """
    SELECT coalesce('ALTER TABLE ' || i.indrelid::regclass || ' DROP CONSTRAINT ' || c.conname,
                    'DROP INDEX ' || i.indexrelid::regclass),
           coalesce('ALTER TABLE ' || i.indrelid::regclass || ' ADD CONSTRAINT ' || c.conname || ' '
                    || pg_get_constraintdef(c.oid), pg_get_indexdef(i.indexrelid))
    FROM pg_index i LEFT JOIN pg_constraint c ON c.conindid = i.indexrelid AND c.conrelid = i.indrelid
    WHERE i.indrelid = %s::regclass AND NOT EXISTS (SELECT FROM pg_constraint f WHERE f.confrelid = i.indrelid)
"""


def fill(url: str, charges: int) -> int:
    """Returns the number of events."""
    uvloop.run(_migrate(url))
    with psycopg.connect(url) as connection:
        if connection.execute("SELECT FROM events LIMIT 1").rowcount:
            raise SystemExit("This ledger already has events. Give an empty database or a new data directory.")
        connection.execute("SET maintenance_work_mem = '256MB'")
        with _row_files(charges) as folder:
            loaded = {table: _load(connection, table, folder / table) for table in _COLUMNS}
        connection.commit()
        connection.autocommit = True
        connection.execute(f"VACUUM (ANALYZE) {', '.join(_COLUMNS)}")
    return loaded["events"]


async def _migrate(url: str) -> None:
    database = Database(url)
    await migrate(database)
    await database.close()


def _load(connection: psycopg.Connection, table: str, rows: Path) -> int:
    indexes = connection.execute(_INDEXES, [table]).fetchall()
    for drop, _ in indexes:
        connection.execute(drop)
    cursor = connection.cursor()
    with cursor.copy(f"COPY {table} ({', '.join(_COLUMNS[table])}) FROM STDIN") as copy, rows.open("rb") as file:
        while block := file.read(1 << 20):
            copy.write(block)
    for _, make in indexes:
        connection.execute(make)
    return cursor.rowcount


@contextmanager
def _row_files(charges: int) -> Iterator[Path]:
    end = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    with tempfile.TemporaryDirectory() as scratch:
        with ExitStack() as closing:
            files = {name: closing.enter_context(Path(scratch, name).open("w", encoding="utf-8")) for name in _COLUMNS}
            for table, line in _lines(charges, end):
                files[table].write(line)
        yield Path(scratch)


def _lines(charges: int, end: datetime) -> Iterator[tuple[str, str]]:
    """In COPY's text format. Nothing in the year holds a tab, a line break or a backslash."""
    log = PaymentRepository(None, shop_year.LEDGER_ID)
    for buyer in map(shop_year.customer, range(shop_year.customer_count(charges))):
        yield "payers", f"{buyer.payer}\t\\\\x{log.email_digest(buyer.email).hex()}\t{buyer.email}\n"

    opened = LedgerOpened(ledger_id=shop_year.LEDGER_ID)
    first = shop_year.Entry(end - shop_year.YEAR - timedelta(days=1), LEDGER_STREAM, 1, opened, "onceledger")
    digest, null = FIRST_PREVIOUS_HASH, "\\N"
    for position, entry in enumerate(chain([first], shop_year.entries(charges, end)), 1):
        at, stream, version, event, actor, new_ids, answer = entry
        (name, schema), data, key = event.stored_as, event.encode(), answer and answer.key
        digest = link(digest, Recorded(position, stream, version, name, schema, at, at, actor, key, data, b""))
        when = hashed_time(at)
        envelope = f"{position}\t{stream}\t{version}\t{name}\t{schema}\t{when}\t{when}\t{actor}\t{key or null}"
        yield "events", f"{envelope}\t{data}\t\\\\x{digest.hex()}\n"
        for some_id in new_ids:
            yield "stream_ids", f"{some_id}\t{stream}\n"
        if answer:
            stored = f"\\\\x{answer.fingerprint.hex()}\t{answer.status}\t{answer.location}\t{pack(answer.body)}"
            yield "idempotency_keys", f"{key}\t{stored}\n"


def prepare(data_dir: Path, charges: int) -> Path:
    """An embedded ledger with its projections. One that is there already is used as it is."""
    settings = Settings(_env_file=None, data_dir=data_dir, database_url=None)
    is_new = not (data_dir / "postgres").exists()
    with database_url(settings, create=True) as url:
        if is_new:
            print(f"Loaded {charges:,} charges in {fill(url, charges):,} events.", flush=True)
        uvloop.run(_project(settings))
    return data_dir


@contextmanager
def small_and_large(charges: int, folder: Path | None) -> Iterator[dict[int, Path]]:
    """Two ledgers by their sizes, one a tenth of the other. In a given folder they stay for the next run."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        yield {size: prepare(Path(folder or scratch, str(size)), size) for size in (charges // 10, charges)}


async def _project(settings: Settings) -> None:
    async with open_services(settings, create=True) as services:
        with progress_bar("Building the projections") as progress:
            await rebuild(services.store, progress, only_if_missing=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--charges", type=int, default=100_000)
    parser.add_argument("--data-dir", type=Path, required=True)
    options = parser.parse_args()
    prepare(options.data_dir, options.charges)


if __name__ == "__main__":
    main()
