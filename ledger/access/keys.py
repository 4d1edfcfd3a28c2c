"""API keys. The log says who holds which role; a table beside it holds the digests of their secrets."""

import secrets
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

from sqlalchemy import insert, select

from ledger.access.rules import ApiKey
from ledger.domain.events.operations import ApiKeyCreated, ApiKeyRevoked, Role
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.domain.text import holds_email
from ledger.service.cache import TtlCache, wait_out_caches
from ledger.service.runner import until_won, utc_now
from ledger.store.postgres import PostgresStore
from ledger.store.records import Append, Write
from ledger.store.tables import api_key_secrets

KEYS_STREAM = "operations:keys"
_SETTINGS_KEY_NAME = "admin"


class _Ring(NamedTuple):
    version: int
    by_id: dict[str, ApiKey]
    live_by_digest: dict[bytes, ApiKey]


def check_actor_name(field: str, name: str) -> str:
    """The name goes on every event that its holder causes, for ever."""
    if not name.strip() or len(name) > 100 or not name.isprintable():
        raise invalid(field, "must be 1 to 100 printable characters")
    if holds_email(name):
        raise invalid(field, "must not be an email address, which could never be erased from the log")
    return name


class Keys:
    def __init__(self, store: PostgresStore, admin_secret: str | None) -> None:
        self._store = store
        self._from_settings: dict[bytes, ApiKey] = {}
        if admin_secret:
            # The id changes with the secret, so that whatever hangs on the old key dies with it.
            key_id = f"key_settings_{sha256(_digest(admin_secret)).hexdigest()[:12]}"
            self._from_settings[_digest(admin_secret)] = ApiKey(key_id, _SETTINGS_KEY_NAME, "admin")
        self._ring = TtlCache(self._read)

    async def authenticate(self, secret: str) -> ApiKey | None:
        digest = _digest(secret)
        if key := self._from_settings.get(digest) or (await self._ring.get()).live_by_digest.get(digest):
            return key
        return (await self._ring.get(max_age_seconds=0)).live_by_digest.get(digest)

    async def live_key(self, key_id: str) -> ApiKey | None:
        keys = (*self._from_settings.values(), *(await self._ring.get()).live_by_digest.values())
        return next((key for key in keys if key.id == key_id), None)

    async def all(self) -> list[ApiKey]:
        """Those in the log, revoked ones too."""
        return list((await self._read()).by_id.values())

    async def create(self, actor: str, name: str, role: Role) -> tuple[ApiKey, str]:
        """The secret is returned this once, and stored nowhere."""
        check_actor_name("name", name)
        key_id, secret = f"key_{secrets.token_hex(8)}", f"olk_{secrets.token_hex(24)}"
        # The digest opens nothing until the event below names its key.
        await self._store.database.run(insert(api_key_secrets).values(digest=_digest(secret), key_id=key_id))

        async def try_once() -> ApiKey | None:
            if key_id in (ring := await self._read()).by_id:
                return ring.by_id[key_id]
            if any(key.name == name for key in (*ring.live_by_digest.values(), *self._from_settings.values())):
                raise Refusal(Code.KEY_NAME_IN_USE, f"A key named {name} exists. Revoke it, or choose another name.")
            created = ApiKeyCreated(key_id=key_id, name=name, role=role)
            await self._store.append(Append([Write(KEYS_STREAM, ring.version, [created])], actor, utc_now()))
            return None

        return await until_won(try_once), secret

    async def revoke(self, actor: str, id_or_name: str) -> ApiKey:
        """Once this returns, no instance accepts the key."""

        async def try_once() -> ApiKey | None:
            ring = await self._read()
            named = [key for key in ring.by_id.values() if id_or_name in (key.id, key.name)]
            if not named:
                raise Refusal(Code.NOT_FOUND, "No key has this id or name. See `onceledger keys list`.")
            if named[-1].revoked_at:
                await wait_out_caches()
                return named[-1]
            revoked = ApiKeyRevoked(key_id=named[-1].id)
            await self._store.append(Append([Write(KEYS_STREAM, ring.version, [revoked])], actor, utc_now()))
            return None

        return await until_won(try_once)

    async def _read(self) -> _Ring:
        history = await self._store.read_stream(KEYS_STREAM)
        by_id: dict[str, ApiKey] = {}
        for recorded in history:
            match recorded.decode():
                case ApiKeyCreated(key_id=key_id, name=name, role=role):
                    by_id[key_id] = ApiKey(key_id, name, role, recorded.occurred_at)
                case ApiKeyRevoked(key_id=key_id):
                    by_id[key_id] = replace(by_id[key_id], revoked_at=recorded.occurred_at)
        digests = await self._store.database.run(select(api_key_secrets))
        live = {row.digest: key for row in digests if (key := by_id.get(row.key_id)) and not key.revoked_at}
        return _Ring(len(history), by_id, live)


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()
