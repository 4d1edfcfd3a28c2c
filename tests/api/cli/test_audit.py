"""An auditor's day at the command line, as the documentation gives it."""

import json

from tests.projections.audit.logs import as_administrator, trading_ledger
from tests.support.postgres import sql

NO_DATABASE = {"database_url": None}


async def test_an_export_is_verified_and_replayed_elsewhere_with_no_database(cli, database_url, tmp_path, monkeypatch):
    async with trading_ledger(database_url, 20) as store:
        head = await store.head()
    (tmp_path / "kept").write_text((await cli("checkpoint")).out)
    export = await cli("export")
    (tmp_path / "log.jsonl").write_text(export.out, "utf-8")
    live = (await cli("balances", "--json")).json()
    monkeypatch.setenv("TZ", "Pacific/Chatham")

    clean = await cli("verify", "log.jsonl", "--checkpoint", "kept", **NO_DATABASE)
    cut_short = "".join(export.out.splitlines(keepends=True)[:-1]).encode()
    piped = await cli("verify", "-", "--checkpoint", "kept", typed=cut_short, **NO_DATABASE)
    steps = await cli("replay", "log.jsonl", "--charge", "order-1", "--at-position", 3, **NO_DATABASE)

    assert f"position {head}," in export.err
    assert (clean.code, clean.out.split(".")[0]) == (0, f"Verified {head} events")
    assert (piped.code, piped.out.splitlines()[0]) == (1, f"FAILED at position {head} (checkpoints)")
    assert (await cli("replay", "log.jsonl", "--json", **NO_DATABASE)).json() == live
    assert "ChargeStarted" in steps.out and "ChargeSucceeded" not in steps.out
    assert not (tmp_path / "data").exists()


async def test_a_tampered_ledger_is_reported_and_left_as_it_was_found(cli, database_url):
    async with trading_ledger(database_url, 5, projected=False):
        as_administrator(database_url, "DELETE FROM events WHERE position = 1")
    before = sql(database_url, "SELECT * FROM events ORDER BY position")

    verified, replayed = await cli("verify", "--json"), await cli("replay")

    assert (verified.code, json.loads(verified.out)["fault"]["position"]) == (1, 1)
    assert (replayed.code, replayed.err.count("\n")) == (1, 1)
    assert "Position 1:" in replayed.err
    assert sql(database_url, "SELECT * FROM events ORDER BY position") == before


async def test_an_empty_database_is_not_passed_as_a_sound_ledger(cli, postgres):
    with postgres.database(migrated=False) as url:
        finished = await cli("verify", database_url=url)

    assert (finished.code, finished.out) == (2, "")
    assert "no ledger in" in finished.err
