"""The guard's own tables. Only the secret bears on a decision."""

from sqlalchemy import BigInteger, Boolean, Column, Index, LargeBinary, Table, Text, select
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from ledger.store.database import Database
from ledger.store.tables import Moment, Name, metadata

guard_secret = Table(
    "guard_secret",
    metadata,
    Column("only_row", Boolean, primary_key=True),
    Column("secret", LargeBinary, nullable=False),
)
guard_calls = Table(
    "guard_calls",
    metadata,
    Column("hour", Moment, primary_key=True),
    *(Column(name, Name, primary_key=True) for name in ("mode", "route", "outcome")),
    Column("calls", BigInteger, nullable=False),
)
guard_last_calls = Table(
    "guard_last_calls",
    metadata,
    Column("subject", Name, primary_key=True),
    Column("digests", JSONB, nullable=False),
    Column("object_id", Name),
    Column("seen_at", Moment, nullable=False),
    Index("guard_last_calls_by_time", "seen_at"),
)
guard_stops = Table(
    "guard_stops",
    metadata,
    Column("hour", Moment, primary_key=True),
    *(Column(name, Name, primary_key=True) for name in ("mode", "route", "outcome", "reference")),
    Column("calls", BigInteger, nullable=False),
    Column("last_at", Moment, nullable=False),
    Column("differs", ARRAY(Text), nullable=False),
    Column("is_later", Boolean, nullable=False),
)


async def read_secret(database: Database) -> bytes:
    ((secret,),) = await database.run(select(guard_secret.c.secret))
    return bytes(secret)
