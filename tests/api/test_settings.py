import re
import socket
from pathlib import Path

import pytest

from api.settings import BadSetting, Settings, load_settings
from api.wiring import open_services
from ledger.store.schema import UnusableDatabase
from tests.support.repository import ROOT

BAD = {
    "DATABASE_URL": ["mysql://root:sesame@db/shop", "postgresql://shop:sesame@db/shop?colour=red", "sesame"],
    "ADMIN_KEY": ["open sesame"],
    "STRIPE_API_KEY": ["pk_test_sesame", "sesame"],
    "STRIPE_API_BASE": ["localhost:12111", "http://localhost:12111"],
    "STRIPE_RATE_LIMIT": ["-1", "fast", "nan"],
    "ADOPT": ["perhaps"],
    "PROVIDER_TIMEOUT": ["0", "30s", "inf"],
    "BROKER_URL": ["amqp://guest:sesame@queue", "redis://", "redis://queue:sesame"],
    "SMTP_URL": ["imap://mail", "smtp://shop:sesame@mail"],
    "FREEZE": ["weekends", "Fri 25:00-Mon 08:00"],
    "TIMEZONE": ["Mars/Olympus", "../etc", "Africa"],
}


@pytest.mark.parametrize(("name", "value"), [(name, value) for name, values in BAD.items() for value in values])
def test_a_bad_setting_is_named_in_one_line_that_shows_no_secret(name, value, monkeypatch):
    monkeypatch.setenv(f"ONCELEDGER_{name}", value)

    with pytest.raises(BadSetting, match=f"ONCELEDGER_{name}") as refusal:
        load_settings()

    assert "\n" not in str(refusal.value) and "sesame" not in str(refusal.value)


def test_the_environment_overrides_a_dotenv_file_in_which_empty_means_unset(tmp_path, monkeypatch):
    lines = ["DATABASE_URL=postgres://db/shop", "PROVIDER_TIMEOUT=5", "STRIPE_API_KEY=", "BROKER_URL=", "FREEZE="]
    (tmp_path / ".env").write_text("SOMETHING_ELSE=1\n" + "".join(f"ONCELEDGER_{line}\n" for line in lines))
    monkeypatch.setenv("ONCELEDGER_PROVIDER_TIMEOUT", "7")

    found = load_settings()

    assert found.database_url.get_secret_value() == "postgres://db/shop"
    assert (found.provider_timeout, found.mode, found.broker_url, found.freeze) == (7, "sandbox", None, "")


@pytest.mark.parametrize("line", ["ONCELEDGER_STRIPE_KEY=sk_live_sesame", "onceledger_stripe_apikey=sk_live_sesame"])
def test_a_misspelt_name_stops_the_start_wherever_it_is_set(line, tmp_path, monkeypatch):
    name, value = line.split("=")
    with monkeypatch.context() as patch, pytest.raises(BadSetting) as in_environment:
        patch.setenv(name, value)
        load_settings()
    (tmp_path / ".env").write_text(line)
    with pytest.raises(BadSetting) as in_file:
        load_settings()

    for refusal, place in ((in_environment, "the environment"), (in_file, ".env")):
        assert str(refusal.value) == f"{name}, in {place}, is not a setting. Did you mean ONCELEDGER_STRIPE_API_KEY?"


@pytest.mark.parametrize("line", ["{}: sk_test_sesame", "{}:sk_test_sesame", '{}="sk_test_sesame', "set {}=sk_test_a"])
def test_a_line_that_cannot_be_read_is_not_passed_over(line, tmp_path):
    (tmp_path / ".env").write_text(line.format("ONCELEDGER_STRIPE_API_KEY"))
    with pytest.raises(BadSetting, match=r"^ONCELEDGER_STRIPE_API_KEY, in \.env, cannot be read"):
        load_settings()


def test_a_dotenv_file_from_windows_is_read_or_its_encoding_is_named(tmp_path):
    text = "ONCELEDGER_STRIPE_API_KEY=sk_test_1\r\n# ONCELEDGER_OLD=1\r\n"
    (tmp_path / ".env").write_bytes(text.encode("utf-8-sig"))
    assert load_settings().mode == "test"

    (tmp_path / ".env").write_bytes(text.encode("utf-16"))
    with pytest.raises(BadSetting, match="not UTF-8"):
        load_settings()


def test_the_names_that_kubernetes_and_our_own_deployment_files_set_are_accepted(monkeypatch):
    added = {"SERVICE_HOST": "10.0.0.7", "PORT": "tcp://10.0.0.7:80", "API_PORT_80_TCP_PROTO": "tcp"}
    for file in ("docker-compose.yml", "Dockerfile"):
        added |= re.findall(r"ONCELEDGER_(\w+)(?:=|: )(\S+)", (ROOT / file).read_text())
    for name, value in added.items():
        monkeypatch.setenv(f"ONCELEDGER_{name}", value)

    assert load_settings().data_dir == Path("/data")


def test_a_kubernetes_service_does_not_set_the_port_of_the_same_name(monkeypatch, tmp_path):
    class WithAPort(Settings):
        guard_port: int = 8001

    monkeypatch.setenv("ONCELEDGER_GUARD_PORT", "tcp://10.0.0.7:8001")
    assert (load_settings().mode, WithAPort().guard_port) == ("sandbox", 8001)
    (tmp_path / ".env").write_text("ONCELEDGER_GUARD_PORT=9000")
    assert WithAPort().guard_port == 9000
    monkeypatch.setenv("ONCELEDGER_GUARD_PORT", "9001")
    assert WithAPort().guard_port == 9001


def test_space_around_a_key_or_secret_is_trimmed(monkeypatch):
    given = {"stripe_api_key": "sk_test_1", "stripe_webhook_secret": "whsec_1", "admin_key": "olk_1"}
    for name, value in given.items():
        monkeypatch.setenv(f"ONCELEDGER_{name.upper()}", f" {value}\r\n")

    assert {name: getattr(load_settings(), name).get_secret_value() for name in given} == given


async def test_a_test_ledger_will_not_start_as_a_sandbox_or_a_live_one(settings):
    async def start(**changes):
        async with open_services(Settings(**settings | changes), serving=True):
            pass

    await start()
    for key in (None, "sk_live_0"):
        with pytest.raises(UnusableDatabase, match="This is a test ledger"):
            await start(stripe_api_key=key, stripe_api_base=None, admin_key=None)


async def test_what_stops_a_start_is_one_line(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        failures = {
            "ONCELEDGER_PROVIDER_TIMEOUT": (2, await cli("serve", provider_timeout="soon")),
            "--port": (2, await cli("serve", "--port", taken.getsockname()[1])),
            "ONCELEDGER_DATABASE_URL": (
                1,
                await cli("serve", "--port", 0, database_url=f"postgresql://shop:sesame@/shop?host={tmp_path}"),
            ),
        }

    for named, (code, finished) in failures.items():
        assert (finished.code, finished.out, len(finished.err.splitlines())) == (code, "", 1), finished.err
        assert named in finished.err and "sesame" not in finished.err
