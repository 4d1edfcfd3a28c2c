"""A database whose disk is full. Only root could fill a real one, so the server is made to give the same error."""

import psycopg
import pytest

from ledger.store import postgres
from tests.support.client import order
from tests.support.postgres import sql
from tests.support.refused import refused

NO_ROOM = "LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'"


async def test_the_service_is_unready_from_a_write_that_finds_no_room_until_there_is_some(
    ledger, database_url, monkeypatch
):
    monkeypatch.setattr(postgres, "_DISK_FULL_SECONDS", 0)
    ((real_probe,),) = sql(database_url, "SELECT pg_get_functiondef('probe_disk'::regproc)")
    sql(database_url, f"CREATE OR REPLACE FUNCTION probe_disk() RETURNS bigint {NO_ROOM}")
    assert (await ledger.get("/readyz")).status_code == 200  # temporary files may have a disk of their own
    sql(database_url, f"CREATE FUNCTION no_room() RETURNS trigger {NO_ROOM}")
    sql(database_url, "CREATE TRIGGER no_room BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION no_room()")

    assert refused(await ledger.command("/v1/charges", order())) == (503, "database_unavailable")

    assert refused(await ledger.get("/readyz")) == (503, "database_unavailable")
    assert "disk is full" in (await ledger.read("/v1/status"))["cannot_store"]
    assert "onceledger_cannot_store 1.0" in (await ledger.get("/metrics")).text
    sql(database_url, "DROP TRIGGER no_room ON events")
    sql(database_url, real_probe)
    assert (await ledger.get("/readyz")).status_code == 200
    assert (await ledger.charge())["status"] == "succeeded"


async def test_the_probe_takes_room_on_the_disk(ledger, database_url):
    with psycopg.connect(database_url) as connection, pytest.raises(psycopg.errors.ConfigurationLimitExceeded):
        connection.execute("SET temp_file_limit = '512kB'; SELECT probe_disk()")
