"""Making an empty set of the projections' tables."""

from sqlalchemy import Index, func, insert, select
from sqlalchemy.schema import CreateIndex, CreateTable

from projections.engine.definition import SCHEMA, checkpoint, metadata
from projections.engine.writer import PROJECTIONS, Run, in_schema


async def is_built(run: Run) -> bool:
    """A build gets this name only once it is whole."""
    ((exists,),) = await run(select(func.to_regnamespace(SCHEMA).is_not(None)), {})
    return bool(exists)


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
