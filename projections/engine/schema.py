"""Making an empty set of the projections' tables, and knowing whether a set is this release's."""

from functools import cache
from hashlib import sha256

from sqlalchemy import Index, func, insert, select
from sqlalchemy.dialects.postgresql.base import PGDialect
from sqlalchemy.schema import CreateIndex, CreateTable

from projections.engine.definition import SCHEMA, checkpoint, metadata
from projections.engine.writer import PROJECTIONS, Run, in_schema


@cache
def fingerprint() -> str:
    """Changes with any table or index, so that a changed one is rebuilt even if `VERSION` was left alone."""
    dialect = PGDialect()  # type: ignore[no-untyped-call]
    tables = metadata.tables.values()
    definitions: list[CreateTable | CreateIndex] = [CreateTable(table) for table in tables]
    definitions += (CreateIndex(index) for table in tables for index in table.indexes)
    return sha256("".join(sorted(str(made.compile(dialect=dialect)) for made in definitions)).encode()).hexdigest()


async def is_built(run: Run) -> bool:
    """A finished build carries its fingerprint as the schema's comment."""
    ((comment,),) = await run(select(func.obj_description(func.to_regnamespace(SCHEMA), "pg_namespace")), {})
    return bool(comment == fingerprint())


async def create_tables(run: Run, schema: str) -> list[Index]:
    """Returns the indexes that filling them does not need, which are far quicker to build afterwards."""
    looked_up = {table for projection in PROJECTIONS for table in projection.looks_up}
    for_later = []
    for table in metadata.sorted_tables:
        await run(in_schema(CreateTable(table), schema), {})
        for index in table.indexes:
            if index.unique or table in looked_up:
                await run(in_schema(CreateIndex(index), schema), {})
            else:
                for_later.append(index)
    await run(in_schema(insert(checkpoint).values(position=0), schema), {})
    return for_later
