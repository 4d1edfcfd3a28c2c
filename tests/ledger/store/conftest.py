import time

import pytest

from ledger.store.database import Database
from ledger.store.postgres import PostgresStore
from tests.ledger.store.memory import MemoryStore


@pytest.fixture
async def connect(database_url):
    """Each store has connections and batches of its own, as another process would."""
    databases = []

    def another():
        databases.append(Database(database_url))
        return PostgresStore(databases[-1])

    yield another
    for database in databases:
        await database.close()


@pytest.fixture(params=["memory", "postgres"])
def store(request):
    return MemoryStore(time.time) if request.param == "memory" else request.getfixturevalue("connect")()
