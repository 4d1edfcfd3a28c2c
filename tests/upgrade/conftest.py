import pytest

from tests.upgrade import released


@pytest.fixture
def database_url(postgres, provider):
    """In this folder, a test's database and provider are as release 0.1.0 left them."""
    with postgres.database(migrated=False) as url:
        released.load_dump(url)
        released.load_provider(provider)
        yield url
