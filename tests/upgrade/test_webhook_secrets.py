from tests.support.in_process import running_ledger
from tests.support.postgres import everything_in, reachable_folder, sql
from tests.upgrade.released import ANSWERS, FOLDER

SECRET = ANSWERS["endpoint"]["secret"]


async def test_its_endpoint_is_encrypted_and_without_a_key_nothing_changes(cli, database_url, settings):
    before, ((url,),) = everything_in(database_url), sql(database_url, "SELECT url FROM webhook_endpoints")
    refused = await cli("migrate", secret_key=None)
    assert (refused.code != 0, "Set ONCELEDGER_SECRET_KEY" in refused.err) == (True, True)
    assert sorted(everything_in(database_url).splitlines()) == sorted(before.splitlines())

    async with running_ledger(settings, roles=[]) as ledger:
        (endpoint,) = await ledger.services.endpoints.live()
    assert (endpoint.url, endpoint.secret, endpoint.wanted) == (url, SECRET, ())
    assert (SECRET.lower() in before, SECRET.lower() in everything_in(database_url)) == (True, False)
    sql(database_url, "CHECKPOINT")
    ((file,),) = sql(database_url, "SELECT pg_read_binary_file(pg_relation_filepath('webhook_endpoints'))")
    assert SECRET.encode() not in file


async def test_with_no_endpoint_it_needs_no_key(cli, database_url):
    sql(database_url, "DELETE FROM webhook_endpoints")
    assert (await cli("migrate", secret_key=None)).code == 0


async def test_its_backup_is_restored_under_the_data_folders_key(settings, cli):
    with reachable_folder() as folder:
        embedded = {"database_url": None, "data_dir": folder, "secret_key": None}
        assert (await cli("restore", FOLDER / "ledger.backup", **embedded)).code == 0
        async with running_ledger(settings | embedded, roles=[]) as ledger:
            assert [endpoint.secret for endpoint in await ledger.services.endpoints.live()] == [SECRET]
