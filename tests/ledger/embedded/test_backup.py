import asyncio
from datetime import timedelta
from functools import partial
from urllib.parse import urlsplit

import pytest

from api.settings import BadSetting, Settings
from api.workflows import backups
from ledger.domain.refusals import Refusal
from ledger.embedded import dumps
from ledger.service.runner import Caller
from ledger.store.schema import UnusableDatabase
from tests.support.client import order
from tests.support.in_process import running_ledger
from tests.support.postgres import reachable_folder
from tests.support.running import held, reconciled


@pytest.fixture
def embedded(settings):
    with reachable_folder() as folder:
        yield settings | {"database_url": None, "data_dir": folder}


async def trade(ledger, paid):
    """What a shop does after the backup, and does again after the restore. Returns each answer's status."""
    statuses = []

    async def send(path, body, key):
        response = await ledger.command(path, body, key)
        statuses.append(response.status_code)
        return response.is_success and await ledger.settled(response.json()["id"])

    await send("/v1/charges", order("second-attempt", payment_method="pm_card_chargeDeclined"), "press-1")
    second = await send("/v1/charges", order("second-attempt"), "press-2")
    await send("/v1/charges", order("hold", capture=False), "press-3")
    await send(f"/v1/charges/{paid['id']}/refunds", {"amount": 500}, "press-4")
    await send(f"/v1/charges/{second['id']}/refunds", {"amount": 700, "reference": "return-1"}, "press-5")
    return statuses


async def test_after_a_restore_nothing_sent_again_moves_money_though_the_provider_has_forgotten_its_keys(
    embedded, provider, dashboard, cli, tmp_path
):
    command = partial(cli, database_url=None, data_dir=embedded["data_dir"])
    async with running_ledger(embedded) as ledger:
        paid = await ledger.charge("before")
        await ledger.do("/v1/processing/pause", {"reason": "Keep one waiting"})
        waiting = await ledger.do("/v1/charges", order("waiting"))
        made = (await command("backup", tmp_path, "--json")).json()
        assert made["position"] == await ledger.services.store.head()
        await ledger.do("/v1/processing/resume")
        await ledger.settled(waiting["id"])
        assert await trade(ledger, paid) == [202] * 5
        with pytest.raises(UnusableDatabase, match="in use"):
            await restore(embedded, tmp_path / made["file"], replace=True)
    kept = provider.kept()
    assert kept == {"before": 4499, "waiting": 4999, "second-attempt": 4299}
    provider.forget_keys()

    restored = (await command("restore", made["file"], "--replace", "--json")).json()
    async with running_ledger(embedded) as ledger:
        assert [pause["scope"] for pause in (await ledger.read("/v1/processing"))["pauses"]] == ["charges", "refunds"]
        await ledger.until("/v1/processing", lambda processing: not processing["hold"])
        assert (await reconciled(ledger, adopt=True))["status"] == "incomplete"  # for its open hold
        await ledger.do("/v1/processing/resume")
        provider.calls.clear()

        assert await trade(ledger, paid) == [409, 200, 200, 200, 200]
        assert (await ledger.settled(waiting["id"]))["status"] == "succeeded"
        assert await held(ledger) == dashboard.balance()
        attempts = (await ledger.read("/v1/charges", reference="second-attempt"))["data"]
        assert sorted((charge["attempt"], charge["status"]) for charge in attempts) == [(1, "failed"), (2, "succeeded")]
    assert [call for call in provider.calls if call.method == "POST"] == []
    assert provider.kept() == kept
    assert (embedded["data_dir"] / restored["replaced"] / "postgres" / "PG_VERSION").exists()


async def restore(settings, file, replace=False):
    chosen = Settings(_env_file=None, **settings)
    return await asyncio.to_thread(backups.restore, chosen, file, Caller("operator-1"), replace, lambda *_: None)


def test_a_folder_with_no_ledger_gives_no_backup(tmp_path):
    with pytest.raises(Refusal, match="no ledger"):
        backups.back_up(Settings(_env_file=None, data_dir=tmp_path / "empty"), tmp_path)


def test_the_backup_of_an_outside_database_is_left_to_pg_dump(tmp_path):
    with pytest.raises(BadSetting, match="pg_dump"):
        backups.back_up(Settings(_env_file=None, database_url="postgresql:///ledger"), tmp_path)


async def test_a_bad_backup_or_a_careless_command_changes_nothing(embedded, tmp_path):
    home, chosen, good = embedded["data_dir"], Settings(_env_file=None, **embedded), tmp_path / "good.backup"
    async with running_ledger(embedded) as ledger:
        await ledger.charge()
        backups.back_up(chosen, good)
        with pytest.raises(Refusal, match="exists"):
            backups.back_up(chosen, good)
    assert good.stat().st_mode & 0o777 == 0o600

    def files():
        return {path: path.stat().st_mtime_ns for path in (home / "postgres").rglob("*")}, set(home.iterdir())

    before, whole, bad = files(), good.read_bytes(), tmp_path / "bad.backup"
    for content in (b"", b"id,amount\n", whole[:-200], whole.replace(b"append-only", b"append_only"), whole + b"\n"):
        bad.write_bytes(content)
        with pytest.raises(UnusableDatabase, match="Nothing was changed"):
            await restore(embedded, bad, replace=True)
    with bad.open("w+b") as file:  # sealed after it was cut, so that only loading it can tell
        file.write(whole[: len(whole) - 600])
        file.write(dumps._seal(file, file.tell()))
    with pytest.raises(UnusableDatabase, match="pg_restore"):
        await restore(embedded, bad, replace=True)
    with pytest.raises(Refusal, match="--replace"):
        await restore(embedded, good)
    assert files() == before


async def test_an_outside_database_is_made_whole_by_pause_and_adopt_however_old_its_backup(
    settings, postgres, provider, cli, database_url
):
    async with running_ledger(settings) as ledger:
        paid = await ledger.charge("before")
    name = urlsplit(database_url).path[1:]
    postgres.execute(f"CREATE DATABASE {name}_backup TEMPLATE {name}")
    async with running_ledger(settings) as ledger:
        await trade(ledger, paid)
    kept, restored = provider.kept(), postgres.url_of(f"{name}_backup")
    provider.forget_keys()

    assert (await cli("pause", "--scope", "all", "--reason", "Restored", database_url=restored)).code == 0
    async with running_ledger(settings | {"database_url": restored}) as ledger:
        weeks_later = ledger.services.log.now() + timedelta(days=30)
        assert (await reconciled(ledger, end=weeks_later, adopt=True))["status"] == "incomplete"
        await ledger.do("/v1/processing/resume")
        assert await trade(ledger, paid) == [409, 200, 200, 200, 200]
    assert (provider.kept(), set(provider.times_charged().values())) == (kept, {1})
