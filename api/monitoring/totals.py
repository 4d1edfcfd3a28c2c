"""Counters, added up over every process and machine in the one place that all of them share."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.samples import Sample
from sqlalchemy import Column, Double, Table, select, text
from sqlalchemy.dialects.postgresql import JSONB

from ledger.metrics import COUNTED
from ledger.store.database import Database
from ledger.store.postgres import as_json
from ledger.store.tables import Name, metadata

metric_totals = Table(
    "metric_totals",
    metadata,
    Column("name", Name, primary_key=True),
    Column("labels", JSONB, primary_key=True),
    Column("value", Double, nullable=False),
)

# In one order, so that two processes cannot deadlock.
_ADD = text("""
    INSERT INTO metric_totals
    SELECT * FROM jsonb_to_recordset(:rows) AS (name text, labels jsonb, value float8) ORDER BY name, labels
    ON CONFLICT (name, labels) DO UPDATE SET value = metric_totals.value + excluded.value
""")

_Series = tuple[str, tuple[tuple[str, str], ...]]

# How much of this process's counts the totals hold.
_published: dict[_Series, float] = {}


async def publish_counts(database: Database) -> None:
    """Adds what this process has counted since the last time. With nothing new, it sends nothing."""
    counts = {_series(s.name, s.labels): s.value for family in COUNTED.collect() for s in _counts(family)}
    news = {series: count - _published.get(series, 0) for series, count in counts.items()}
    if not any(news.values()):
        return
    # Zeros go too: a histogram needs all its buckets.
    rows = [{"name": name, "labels": dict(labels), "value": value} for (name, labels), value in news.items()]
    _published.update(counts)
    try:
        await database.run(_ADD, {"rows": as_json(rows)})
    except BaseException:
        for series, value in news.items():
            _published[series] -= value
        raise


async def read_totals(database: Database) -> list[Metric]:
    rows = await database.run(select(metric_totals))
    families = list(COUNTED.collect())
    for family in families:
        # A counter must be seen at zero, or Prometheus misses its first rise.
        totals = {_series(sample.name, sample.labels): 0.0 for sample in _counts(family)}
        totals |= {_series(row.name, row.labels): row.value for row in rows if _family_of(row.name) == family.name}
        family.samples = sorted((Sample(name, dict(labels), v) for (name, labels), v in totals.items()), key=_rank)
    return families


def _counts(family: Metric) -> Iterator[Sample]:
    return (sample for sample in family.samples if not sample.name.endswith("_created"))


def _series(name: str, labels: dict[str, str]) -> _Series:
    return name, tuple(sorted(labels.items()))


def _family_of(sample_name: str) -> str:
    return sample_name.rpartition("_")[0]


def _rank(sample: Sample) -> tuple[list[str], str, float]:
    """The text format wants each histogram's lines together, and its buckets rising."""
    others = [value for name, value in sample.labels.items() if name != "le"]
    return others, sample.name, float(sample.labels.get("le", 0))
