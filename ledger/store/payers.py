"""Every query on email addresses. Events name a payer only by a random token, so that the address can be erased.

An address is stored by the append that first names its token: see `Append.emails`.
"""

import secrets
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence

from sqlalchemy import ARRAY, Executable, LargeBinary, Text, any_, bindparam, literal, select, text

from ledger.store.database import AnyRow, Database
from ledger.store.tables import payers

# `Database.run`, or the `rows` of a report's snapshot.
Run = Callable[[Executable], Awaitable[Sequence[AnyRow]]]

# Lists travel as one array: a report can name more payers than a statement may have parameters.
_DIGESTS = bindparam("digests", type_=ARRAY(LargeBinary))
_TOKENS = select(payers.c.digest, payers.c.token).where(payers.c.digest == any_(_DIGESTS))
_DRAW = text(
    "INSERT INTO payers (digest, token) SELECT * FROM unnest(:digests, :tokens) ORDER BY 1 ON CONFLICT DO NOTHING"
).bindparams(_DIGESTS, bindparam("tokens", type_=ARRAY(Text)))
_HAS_ADDRESS = payers.c.email.is_not(None)


async def addresses_of(run: Run, tokens: Iterable[str | None]) -> dict[str, str]:
    """By token, of the payers that have one and have not been erased."""
    wanted = literal(list(set(filter(None, tokens))), ARRAY(Text))
    rows = await run(select(payers.c.token, payers.c.email).where(payers.c.token == any_(wanted), _HAS_ADDRESS))
    return {row.token: row.email for row in rows}


async def find_tokens(run: Run, digests: Collection[bytes]) -> dict[bytes, str]:
    """By digest, of the addresses that are stored."""
    query = select(payers.c.digest, payers.c.token).where(payers.c.digest.in_(digests), _HAS_ADDRESS)
    return {row.digest: row.token for row in await run(query)}


async def draw_tokens(database: Database, digests: Sequence[bytes]) -> list[str]:
    """Each digest's token, which is drawn on first sight."""
    tokens: dict[bytes, str] = {}
    while missing := list(set(digests) - tokens.keys()):
        tokens |= {row.digest: row.token for row in await database.run(_TOKENS, {"digests": missing})}
        if new := [digest for digest in missing if digest not in tokens]:
            await database.run(_DRAW, {"digests": new, "tokens": [f"pyr_{secrets.token_hex(12)}" for _ in new]})
    return [tokens[digest] for digest in digests]


async def erase_addresses(database: Database, tokens: Sequence[str]) -> None:
    theirs = payers.c.token == any_(literal(list(tokens), ARRAY(Text)))
    await database.run(payers.update().where(theirs).values(email=None, erased=True))


async def erased_digests(database: Database) -> set[bytes]:
    rows = await database.run(select(payers.c.digest).where(payers.c.erased), timeout_seconds=None)
    return {row.digest for row in rows}
