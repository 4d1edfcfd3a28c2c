import pytest

from api.settings import BadSetting, load_settings
from ledger.embedded.key_file import key_in
from tests.support.in_process import running_ledger
from tests.support.postgres import everything_in, reachable_folder
from tests.support.waiting import eventually

pytestmark = pytest.mark.settings(webhooks_allow_private=True)


async def alarms(ledger):
    return [alarm["kind"] for alarm in (await ledger.read("/v1/status"))["alarms"]]


async def test_a_new_endpoint_hears_only_of_payments_and_leaves_nothing_to_forge_with(
    ledger, open_shop, cli, database_url
):
    shop, curious = await open_shop(), await open_shop()
    added = (await cli("webhooks", "add", shop.url, "--json")).json()
    await cli("webhooks", "add", curious.url, "--all")
    await ledger.services.keys.create("operator-1", "shop", "app")
    await ledger.refund((await ledger.charge())["id"])

    for heard in (shop, curious):
        await eventually(lambda heard=heard: "ChargeRefunded" in {event["type"] for event in heard.taken})
    assert {event["stream"] for event in shop.verified(added["secret"])} == {"payment:order-1"}
    assert "ApiKeyCreated" in {event["type"] for event in curious.taken}
    held = everything_in(database_url)
    assert (added["secret"][6:].lower() in held, "token-in-the-path" in held) == (False, False)


async def test_an_outside_database_takes_no_endpoint_without_a_key(cli, ledger, open_shop):
    refused = await cli("webhooks", "add", (await open_shop()).url, secret_key=None)
    assert (refused.code != 0, "ONCELEDGER_SECRET_KEY" in refused.err) == (True, True)
    assert await ledger.services.endpoints.all() == []


def test_a_short_key_is_refused(monkeypatch):
    monkeypatch.setenv("ONCELEDGER_SECRET_KEY", "x" * 31)
    with pytest.raises(BadSetting, match="SECRET_KEY: must be at least 32"):
        load_settings()


async def test_a_ledger_that_lost_its_key_charges_and_keeps_its_events(settings, open_shop, cli, provider):
    async with running_ledger(settings, roles=[]) as ledger:
        shop = await (await open_shop()).subscribe(ledger, "ChargeSucceeded")
    async with running_ledger(settings | {"secret_key": None}) as ledger:
        assert (await ledger.charge())["status"] == "succeeded"
        assert await eventually(lambda: alarms(ledger)) == ["secret_key"]
        (stopped,) = await ledger.services.endpoints.all()
        assert (stopped.state, "SECRET_KEY" in stopped.last_error, shop.requests) == ("stopped", True, [])
        assert 'onceledger_alarm{kind="secret_key"} 1' in (await ledger.get("/metrics")).text
    async with running_ledger(settings) as ledger:
        await eventually(lambda: shop.verified(shop.endpoint.secret))
        assert await alarms(ledger) == []

    another = {"secret_key": "another key, as the first is gone for good"}
    async with running_ledger(settings | another) as ledger:
        await ledger.charge("order-2")
        await eventually(lambda: alarms(ledger))
        shop.requests.clear()
        assert "--url" in (await cli("webhooks", "set-secret", stopped.id, **another)).err
        renewed = (await cli("webhooks", "set-secret", stopped.id, "--url", shop.url, "--json", **another)).json()

        await eventually(lambda: "payment:order-2" in {event["stream"] for event in shop.verified(renewed["secret"])})
        assert await alarms(ledger) == []


async def test_the_embedded_ledger_keeps_a_key_of_its_own_out_of_its_backups(settings, cli, open_shop, tmp_path):
    shop = await open_shop()
    with reachable_folder() as folder:
        embedded = {"database_url": None, "secret_key": None, "data_dir": folder}
        async with running_ledger(settings | embedded, roles=[]) as ledger:
            await shop.subscribe(ledger)
            backup = await cli("backup", tmp_path / "ledger.backup", **embedded)
        assert str(folder / "secret.key") in backup.out
        assert (folder / "secret.key").stat().st_mode & 0o777 == 0o600


def test_a_key_file_is_made_once_and_read_as_an_editor_saves_it(tmp_path):
    key = key_in(file := tmp_path / "secret.key")
    assert (len(key) >= 32, key_in(file), list(tmp_path.iterdir())) == (True, key, [file])
    file.write_text(f"{key}\r\n", "utf-8-sig")
    assert key_in(file) == key
