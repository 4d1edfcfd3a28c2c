from urllib.parse import urlsplit

import pytest

from tests.support.postgres import reachable_folder


@pytest.fixture
def copy_database(postgres, settings):
    """Copies the test's database, which nothing may be using, and returns the settings that serve the copy."""
    name = urlsplit(settings["database_url"]).path[1:]

    def copy():
        postgres.execute(f"CREATE DATABASE {name}_copy TEMPLATE {name}")
        return settings | {"database_url": postgres.url_of(f"{name}_copy")}

    yield copy
    postgres.execute(f"DROP DATABASE IF EXISTS {name}_copy WITH (FORCE)")


@pytest.fixture
def folder():
    with reachable_folder() as made:
        yield made
