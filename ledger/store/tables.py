"""The store's tables, as the migrations make them."""

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData()
Name = Text(collation="C")
Moment = DateTime(timezone=True)

events = Table(
    "events",
    metadata,
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("stream", Name, nullable=False),
    Column("version", Integer, nullable=False),
    Column("type", Text, nullable=False),
    Column("schema", Integer, nullable=False),
    Column("occurred_at", Moment, nullable=False),
    Column("recorded_at", Moment, nullable=False),
    Column("actor", Text, nullable=False),
    Column("idempotency_key", Text),
    Column("data", Text, nullable=False),
    Column("hash", LargeBinary, nullable=False),
    UniqueConstraint("stream", "version"),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("key", Name, primary_key=True),
    Column("fingerprint", LargeBinary, nullable=False),
    Column("status", SmallInteger, nullable=False),
    Column("location", Text),
    Column("body", Text, nullable=False),
)

stream_ids = Table(
    "stream_ids",
    metadata,
    Column("id", Name, primary_key=True),
    Column("stream", Name, nullable=False),
)

payers = Table(
    "payers",
    metadata,
    Column("token", Name, primary_key=True),
    Column("digest", LargeBinary, nullable=False, unique=True),
    Column("email", Text),
    Column("erased", Boolean, nullable=False),
)

api_key_secrets = Table(
    "api_key_secrets",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("key_id", Text, nullable=False),
)

work = Table(
    "work",
    metadata,
    Column("subject", Name, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("lane", Name, nullable=False),
    Column("tries", Integer, nullable=False),
    Column("due_at", Moment, nullable=False),
    Column("leased_until", Moment),
    Index("work_by_lane", "lane", "due_at"),
)

last_database = Table(
    "last_database",
    metadata,
    Column("only_row", Boolean, primary_key=True),
    Column("cluster_id", BigInteger),
    Column("database_id", BigInteger, nullable=False),
    Column("log_id", BigInteger, nullable=False),
    Column("started_at", Moment, nullable=False),
    Column("places", ARRAY(Text), nullable=False),
    Column("place_checked", Boolean, nullable=False),
)

holds = Table(
    "holds",
    metadata,
    Column("only_row", Boolean, primary_key=True),
    Column("id", Text, nullable=False),
    Column("cause", Text, nullable=False),
    Column("since", Moment, nullable=False),
    Column("log_end", BigInteger, nullable=False),
    Column("list_from", Moment),
    Column("trouble", Text),
)

provider_notices = Table(
    "provider_notices",
    metadata,
    Column("id", Name, primary_key=True),
    Column("type", Text, nullable=False),
    Column("topic", Text, nullable=False),
    Column("live", Boolean, nullable=False),
    Column("object_id", Text),
    Column("payment_id", Text),
    Column("charge_id", Text),
    Column("ledger_id", Text),
    Column("received_at", Moment, nullable=False),
    Index("provider_notices_by_time", "received_at"),
)

rate_limits = Table(
    "rate_limits",
    metadata,
    Column("endpoint", Text, primary_key=True),
    Column("free_at", Moment, nullable=False),
    Column("booked_at", Moment, nullable=False),
)

heartbeats = Table(
    "heartbeats",
    metadata,
    Column("instance", Name, primary_key=True),
    Column("role", Name, primary_key=True),
    Column("seen_at", Moment, nullable=False),
    Column("restarts", Integer, nullable=False),
    Column("trouble", Text),
    Column("clock", Text),
)

standby_probe = Table("standby_probe", metadata, Column("only_row", Boolean, primary_key=True))

last_clock_reading = Table(
    "last_clock_reading",
    metadata,
    Column("only_row", Boolean, primary_key=True),
    Column("read_at", Moment, nullable=False),
)

alarm_counts = Table(
    "alarm_counts",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("count", Integer, nullable=False),
    Column("at_least", Boolean, nullable=False),
    Column("counted_at", Moment, nullable=False),
)
