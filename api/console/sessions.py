"""Sessions and sign-in links. Each is a random token that stands for an API key, and is worth nothing without it."""

import secrets
from datetime import timedelta
from hashlib import sha256
from typing import Literal
from urllib.parse import urlencode

from sqlalchemy import Column, ColumnElement, LargeBinary, Table, Text, delete, func, insert, select

from api.settings import reveal
from api.wiring import Services
from ledger.access.rules import ApiKey
from ledger.store.tables import Moment, metadata

HOME = "/console"

TokenKind = Literal["session", "link"]
LIFETIMES: dict[TokenKind, timedelta] = {"session": timedelta(hours=12), "link": timedelta(days=1)}

tokens = Table(
    "console_tokens",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("key_id", Text, nullable=False),
    Column("expires_at", Moment, nullable=False),
)


async def sign_in_link(services: Services, address: str, page: str = HOME) -> str | None:
    """A URL that signs in once, with the ledger's admin key, and opens `page`. None if it has no such key."""
    if secret := reveal(services.settings.admin_key):
        key = await services.keys.authenticate(secret)
    else:
        admins = (key for key in await services.keys.all() if key.role == "admin")
        key = next((key for key in admins if key.is_live(services.log.now())), None)
    if key is None:
        return None
    query = "" if page == HOME else "?" + urlencode({"next": page}, safe="/")
    return f"{address}{HOME}/link/{await issue(services, 'link', key)}{query}"


async def issue(services: Services, kind: TokenKind, key: ApiKey) -> str:
    token = secrets.token_hex(20)
    row = {"digest": _digest(token), "kind": kind, "key_id": key.id, "expires_at": func.now() + LIFETIMES[kind]}
    await services.database.run(delete(tokens).where(tokens.c.expires_at <= func.now()))
    await services.database.run(insert(tokens).values(row))
    return token


async def session_key(services: Services, token: str) -> ApiKey | None:
    rows = await services.database.run(select(tokens.c.key_id).where(_is_live("session", token)))
    return await services.keys.live_key(rows[0].key_id) if rows else None


async def use_up(services: Services, kind: TokenKind, token: str) -> ApiKey | None:
    """Of any number of callers, one gets the key."""
    rows = await services.database.run(delete(tokens).where(_is_live(kind, token)).returning(tokens.c.key_id))
    return await services.keys.live_key(rows[0].key_id) if rows else None


def cookie_name(services: Services) -> str:
    """Browsers share cookies between ports, so two ledgers on one host need two names."""
    return f"onceledger_{sha256(services.log.ledger_id.encode()).hexdigest()[:8]}"


def csrf_token(session: str) -> str:
    return _digest(f"csrf {session}").hex()


def _is_live(kind: TokenKind, token: str) -> ColumnElement[bool]:
    """A clock that is set back does not make a token last longer than a new one would."""
    in_date = tokens.c.expires_at.between(func.now(), func.clock_timestamp() + LIFETIMES[kind])
    return (tokens.c.digest == _digest(token)) & (tokens.c.kind == kind) & in_date


def _digest(token: str) -> bytes:
    return sha256(token.encode(errors="replace")).digest()
