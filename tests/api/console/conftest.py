import shutil
from contextlib import AsyncExitStack

import pytest

from tests.api.console.support import Visitor, key_for


@pytest.fixture
async def visitor(ledger):
    """`await visitor("agent-1", "support")` is signed in with a new key. With no arguments, it is not signed in."""
    async with AsyncExitStack() as closing:

        async def arrive(name=None, role=None):
            client = await closing.enter_async_context(Visitor(ledger))
            if name:
                assert (await client.sign_in(await key_for(ledger, name, role))).status_code == 303
            return client

        yield arrive


@pytest.fixture
def chromium():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    return found or pytest.skip("The console's browser tests need Chromium on PATH (apt-get install chromium).")
