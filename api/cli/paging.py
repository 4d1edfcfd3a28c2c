"""Printing a long list without holding it."""

from collections.abc import AsyncIterator, Awaitable, Callable

from api.cli.running import AnyPage


async def each_page(read: Callable[[str | None], Awaitable[AnyPage]]) -> AsyncIterator[AnyPage]:
    yield (page := await read(None))
    while page.next_cursor:
        yield (page := await read(page.next_cursor))
