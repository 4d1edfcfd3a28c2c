import os

import pytest

from api.settings import PREFIX
from ledger.providers.stripe.sandbox import protocol
from tests.support.client import ADMIN_KEY
from tests.support.in_process import running_ledger
from tests.support.postgres import running_postgres
from tests.support.processes import Instance, run_command
from tests.support.provider import WEBHOOK_SECRET, Provider
from tests.support.stripe_spec import NotInStripesSpec, check_request

pytest_plugins = [
    f"tests.support.{name}" for name in ("dashboard", "happenings", "mailbox", "node", "own_servers", "quicker")
]


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch, tmp_path):
    """A developer's own Stripe key or database, in the environment or in `.env`, must never reach a test."""
    for name in [name for name in os.environ if name.upper().startswith(PREFIX)]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def check_against_spec(monkeypatch):
    """Fails the test if a sandbox in this process gets a request that Stripe's own definitions do not allow."""
    serve, problems = protocol.serve, []

    def check(request):
        try:
            check_request(request)
        except NotInStripesSpec as problem:  # raised here, it would only look like a provider's error
            problems.append(str(problem))

    def checked(books, request, *more):
        check(request)
        return serve(books, request, *more)

    monkeypatch.setattr(protocol, "serve", checked)
    yield check
    assert not problems


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def database_url(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture
async def provider(tmp_path):
    outside = Provider(tmp_path / "provider.sqlite")
    outside.url = await outside.listen()
    yield outside
    outside.calm()
    await outside.close()


@pytest.fixture
def settings(request, database_url, provider, tmp_path):
    """Change them with `@pytest.mark.settings(name=value)`."""
    chosen = {
        "database_url": database_url,
        "data_dir": tmp_path / "data",
        "admin_key": ADMIN_KEY,
        "secret_key": "a secret key for tests, of 32 characters or more",
        "stripe_api_key": provider.api_key,
        "stripe_api_base": provider.url,
        "stripe_webhook_secret": WEBHOOK_SECRET,
        "stripe_rate_limit": 0,
        "reconcile_every": 0,
        "freeze": "",
        "alarm_duplicates": 0,
        "alarm_repeats": 0,
        "alarm_look_alikes": 0,
    }
    for mark in reversed(list(request.node.iter_markers("settings"))):
        chosen |= mark.kwargs
    return chosen


@pytest.fixture
async def ledger(settings, provider):
    """A client of a ledger that runs in this process."""
    async with running_ledger(settings) as client:
        yield client
        provider.calm()


@pytest.fixture
def cli(settings, tmp_path):
    """`await cli("balances", "--json")`, as a real process."""
    return lambda *arguments, typed=b"", **changes: run_command(settings | changes, tmp_path, *arguments, typed=typed)


@pytest.fixture
async def serve(settings, tmp_path):
    """`await serve()` starts a real instance, which is killed when the test ends."""
    instances = []

    async def start(only=None, **changes):
        instances.append(instance := Instance(settings | changes, tmp_path, only))
        return await instance.start()

    yield start
    for instance in instances:
        await instance.kill()
        await instance.client.aclose()
