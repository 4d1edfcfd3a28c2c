"""The migrations make the tables that the code declares, and no others."""

import importlib
import pkgutil

import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import api
import ledger
import projections
from ledger.store.tables import metadata


def differences(url):
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        found = compare_metadata(MigrationContext.configure(connection), metadata)
        # Alembic does not compare primary keys.
        keys = sqlalchemy.inspect(connection).get_multi_pk_constraint()
    declared = {name: table.primary_key.columns.keys() for name, table in metadata.tables.items()}
    return found + [name for name in declared if keys[None, name]["constrained_columns"] != declared[name]]


async def test_a_new_and_an_upgraded_database_both_have_the_declared_tables(postgres, database_url, cli):
    for package in (ledger, projections, api):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)

    assert (await cli("migrate")).code == 0
    assert differences(database_url) == []
    with postgres.database() as new:
        assert differences(new) == []
