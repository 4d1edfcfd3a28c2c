import pytest

from ledger.embedded.server import EmbeddedPostgres
from tests.support.postgres import reachable_folder
from tests.support.servers import Redis


@pytest.fixture
async def broker():
    if not Redis.program:
        pytest.skip("needs redis-server on the PATH")
    server = Redis()
    await server.start()
    yield server
    await server.kill()


@pytest.fixture
def embedded():
    """An embedded database that does not exist yet. Ask for it before `serve`, so that it is cleared up after."""
    with reachable_folder() as folder:
        server = EmbeddedPostgres(folder / "data")
        yield server
        if server.cluster.exists():
            with server:  # the last one out stops it
                pass
