"""A database whose clock runs a year fast."""

from datetime import timedelta

import pytest

from ledger.domain.refusals import Refusal
from ledger.service.runner import utc_now
from ledger.store import postgres
from ledger.store.database import DatabaseUnavailable
from projections.audit.export import to_line
from projections.audit.replay import Cut, balances_in_file
from projections.engine.cuts import position_as_of
from tests.ledger.store.writing import append, write
from tests.support.postgres import sql


def set_clock(database_url, ahead):
    """For connections made after the first call."""
    ((name,),) = sql(database_url, "SELECT current_database()")
    sql(
        database_url,
        f"""ALTER DATABASE {name} SET search_path = public, pg_catalog;
        CREATE OR REPLACE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql
            RETURN pg_catalog.clock_timestamp() + interval '{ahead}'""",
    )


async def test_nothing_is_recorded_until_the_clock_is_right(connect, database_url):
    set_clock(database_url, "1 year")
    store = connect()
    with pytest.raises(DatabaseUnavailable, match="clock"):
        await store.append(append(write("a"), key="k"))

    set_clock(database_url, "1 minute")
    assert await store.append(append(write("a"), key="k")) == "appended"
    (event,) = await store.read_log(0, 10)
    assert event.recorded_at < utc_now() + timedelta(minutes=2)


async def test_a_log_already_stamped_ahead_refuses_the_times_that_it_cannot_place(
    connect, database_url, monkeypatch, tmp_path
):
    set_clock(database_url, "0")
    store = connect()
    await store.append(append(write("a")))
    with monkeypatch.context() as patch:  # as when the service's clock is the database's
        patch.setattr(postgres, "_CLOCK_TOLERANCE", timedelta(days=400))
        set_clock(database_url, "1 year")
        await store.append(append(write("b")))
    set_clock(database_url, "0")
    await store.append(append(write("c")))
    log = await store.read_log(0, 10)
    (tmp_path / "export").write_bytes(b"".join(map(to_line, log)))

    assert await position_as_of(store, log[0].recorded_at - timedelta(seconds=1)) == 0
    with pytest.raises(Refusal, match="wrong clock stamped the events from position 2"):
        await position_as_of(store, utc_now())
    with (tmp_path / "export").open("rb") as file, pytest.raises(Refusal, match="wrong clock"):
        await balances_in_file(file, Cut(as_of=utc_now()))
