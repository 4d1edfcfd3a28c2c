import pytest
from fastapi.testclient import TestClient

from shop.app import make_app
from shop.store import Store


class Browser(TestClient):
    """One customer, with a cookie of their own."""

    def order(self, *basket):
        return self.post("/orders", json={"basket": basket}).json()["reference"]

    def pay(self, reference, token="ctoken_visa"):
        return self.post(f"/orders/{reference}/pay", json={"token": token}).json()


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "shop.sqlite")


@pytest.fixture
def app(sandbox_ledger, store):
    return make_app(sandbox_ledger, store, sandbox_ledger.webhook_secret, "staff-key")


@pytest.fixture
def browser(app):
    return Browser(app)


@pytest.fixture
def staff(app):
    return TestClient(app, headers={"Authorization": "Bearer staff-key"})


@pytest.fixture
def hear(app, sandbox_ledger):
    """Delivers an order's webhooks as badly as the ledger may: newest first, and twice."""

    def deliver(reference):
        for body, headers in 2 * sandbox_ledger.webhooks(reference)[::-1]:
            TestClient(app).post("/hooks", content=body, headers=headers).raise_for_status()

    return deliver


@pytest.fixture
def standing(store):
    """An order's payment as the shop knows it, and how many parcels it has sent."""
    return lambda reference: (store.find(reference).payment, store.find(reference).shipped)
