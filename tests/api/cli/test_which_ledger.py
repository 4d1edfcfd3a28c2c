"""A command works on the ledger that the person means, or says why it cannot."""

import subprocess

import pytest

from api.settings import Settings
from api.wiring import open_services
from ledger.embedded.programs import find_programs
from ledger.store.schema import UnusableDatabase
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.postgres import sql

COMMANDS = [("pause", "--reason", "Incident"), ("status",), ("duplicates",), ("verify",)]


async def test_from_the_wrong_folder_a_command_finds_no_ledger_and_makes_none(cli, settings):
    for command in [*COMMANDS, ("backup",)]:
        finished = await cli(*command, database_url=None)
        assert (finished.code, finished.out) == (2, "")
        assert f"no ledger in {settings['data_dir']}." in finished.err
    assert not settings["data_dir"].exists()


async def test_an_empty_database_gets_tables_only_from_a_command_that_makes_a_ledger(cli, postgres):
    with postgres.database(migrated=False) as url:
        for command in COMMANDS:
            finished = await cli(*command, database_url=url)
            assert (finished.code, finished.out) == (2, "")
            assert "no ledger in the database test_" in finished.err
        assert sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []

        assert (await cli("migrate", database_url=url)).code == 0
        assert (await cli("status", database_url=url)).code == 0


async def test_a_change_names_its_ledger_and_a_pause_says_when_nothing_serves_it(cli, settings):
    async with running_ledger(settings) as ledger:
        served = await cli("pause", "--reason", "Incident")
    assert served.err.startswith(f"Ledger {ledger.services.log.ledger_id} (test), in the database test_")
    assert "No instance" not in served.err

    assert "No instance is serving" in (await cli("pause", "--reason", "Incident")).err
    assert (await cli("status")).err == ""


@pytest.mark.settings(stripe_api_key=None, stripe_api_base=None)
async def test_the_sandbox_cannot_be_taken_for_stripe(ledger):
    for real in ("pm_1QxT7bJk2LmNoPqRsTuVwXyZ", "ctoken_1QxT7bJk2LmNoPqRsTuVwXyZ", "card_1QxT7bJk2LmNoPqRsTuVwXyZ"):
        charge = await ledger.charge(real, payment_method=real)
        assert (charge["status"], charge["failure"]["code"]) == ("failed", "no_stripe_key")
        assert "No Stripe key is set" in charge["failure"]["message"] and charge["mode"] == "sandbox"
    assert (await ledger.charge(payment_method="pm_card_0123456789abcdef"))["status"] == "succeeded"


async def test_a_charge_shows_its_mode_wherever_it_is_read(ledger, cli):
    accepted = await ledger.do("/v1/charges", order("order-1"))
    shown = [
        accepted,
        await ledger.settled(accepted["id"]),
        *(await ledger.read("/v1/charges"))["data"],
        *(await ledger.read("/v1/references/order-1"))["attempts"],
        (await cli("replay", "--charge", "order-1", "--json")).json()["data"][0]["charge"],
    ]
    assert [charge["mode"] for charge in shown] == ["test"] * 5


async def test_times_are_read_in_whatever_style_the_database_prefers(postgres, database_url, settings):
    ((name,),) = sql(database_url, "SELECT current_database()")
    postgres.execute(f"ALTER DATABASE {name} SET DateStyle = 'SQL, DMY'")
    postgres.execute(f"ALTER DATABASE {name} SET IntervalStyle = 'iso_8601'")
    async with running_ledger(settings) as ledger:
        charge = await ledger.charge()
        assert [found["created_at"] for found in (await ledger.read("/v1/charges"))["data"]] == [charge["created_at"]]


async def start(**settings):
    async with open_services(Settings(**settings), serving=True, create=True):
        pass


async def test_a_live_ledger_refuses_a_database_with_fsync_off(embedded):
    with embedded:
        pass
    (embedded.cluster / "postgresql.auto.conf").write_text("fsync = off\n")
    with embedded:
        with pytest.raises(UnusableDatabase, match="fsync off"):
            await start(database_url=embedded.url, stripe_api_key="sk_live_0")
        await start(database_url=embedded.url)


@pytest.mark.parametrize(
    "left_out", [" TABLE public ", " TABLE DATA ", " CONSTRAINT public stream_ids ", " TRIGGER ", "schema only"]
)
async def test_a_restore_that_was_cut_short_is_never_served(left_out, postgres, database_url, tmp_path):
    ((version,),) = sql(database_url, "SHOW server_version_num")
    programs, dump, steps = find_programs(int(version) // 10_000), tmp_path / "dump", tmp_path / "steps"
    await start(database_url=database_url)
    subprocess.run([programs / "pg_dump", "-Fc", "--no-sync", "-f", dump, database_url], check=True)
    listed = subprocess.check_output([programs / "pg_restore", "--list", dump], text=True)
    steps.write_text(listed.partition(left_out)[0].rpartition("\n")[0])
    only = "--schema-only" if left_out == "schema only" else "--exit-on-error"

    with postgres.database(migrated=False) as url:
        subprocess.run([programs / "pg_restore", only, "--use-list", steps, "-d", url, dump], check=True)
        with pytest.raises(UnusableDatabase, match="only part of a ledger"):
            await start(database_url=url)
