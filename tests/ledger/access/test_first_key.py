import socket
import sys

import pytest

from api.runtime import greeting
from api.runtime.roles import Listeners
from api.settings import Settings
from api.wiring import open_services


@pytest.fixture
async def live(settings):
    """A live ledger that is opened and never run, so it calls nobody."""
    live = Settings(_env_file=None, **settings | {"admin_key": None, "stripe_api_key": "sk_live_made_up"})
    async with open_services(live.model_copy(update={"stripe_api_key": None}), create=True) as services:
        services.settings, services.mode = live, "live"
        yield services


async def greet(services):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        await greeting.greet(services, Listeners(listener))


async def test_a_live_ledgers_first_key_stays_out_of_its_log(live, capfd):
    for _ in range(2):
        await greet(live)

    (file,) = live.settings.home.glob("first-admin-*.key")
    output = capfd.readouterr().out
    assert (await live.keys.authenticate(file.read_text().strip())).role == "admin"
    assert (file.stat().st_mode & 0o777, str(file) in output, "olk_" in output) == (0o600, True, False)


async def test_a_terminal_is_shown_it(live, capfd, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    await greet(live)
    assert "olk_" in capfd.readouterr().out
    assert list(live.settings.home.glob("first-admin-*")) == []


async def test_with_nowhere_to_write_it_none_is_made(live, capfd):
    live.settings.home.write_text("not a folder")
    await greet(live)
    assert ("keys create" in capfd.readouterr().out, await live.keys.all()) == (True, [])
