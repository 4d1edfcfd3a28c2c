from tests.support.postgres import everything_in


async def test_no_command_but_serve_and_migrate_upgrades_a_ledger(cli, database_url, tmp_path):
    """The upgrade is one-way, and stops the release that is serving."""
    export = tmp_path / "payments.csv"
    export.write_text("id,Created date (UTC),Amount,Currency,Status\nch_1,2025-03-01 10:00:00,10.00,zar,Paid\n")
    before = sorted(everything_in(database_url).splitlines())

    for command in (("deploy-check",), ("import", export, "--dry-run")):
        refused = await cli(*command)
        assert (refused.code, "onceledger migrate" in refused.err) == (2, True)
    assert sorted(everything_in(database_url).splitlines()) == before
