from types import SimpleNamespace

import httpx
import pytest

from api.http.app import make_app


@pytest.fixture
def app():
    """The real routes with no ledger behind them, and any key let in. A request that gets past its checks is a 500."""

    async def authenticate(secret):
        return SimpleNamespace(name="shop", may=lambda permission: True)

    return make_app(SimpleNamespace(keys=SimpleNamespace(authenticate=authenticate)))


@pytest.fixture
async def door(app):
    """A client of `app`, for what is refused before the ledger is asked."""
    headers = {"Authorization": "Bearer any", "Idempotency-Key": "press-1"}
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://ledger", headers=headers) as made:
        yield made
