"""API keys. The log says who holds which role; a table beside it holds the digests of their secrets."""

import secrets
from hashlib import sha256

from sqlalchemy import insert, select

from ledger.access.rules import ApiKey, evolve_keys
from ledger.domain.events.operations import ApiKeyCreated, ApiKeyRevoked, Role
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.domain.text import holds_email
from ledger.service.aggregate import Aggregate
from ledger.service.cache import TtlCache, wait_out_caches
from ledger.store.postgres import PostgresStore
from ledger.store.tables import api_key_secrets

KEYS_STREAM = "operations:keys"
_SETTINGS_KEY_NAME = "admin"
_KEYS = Aggregate[dict[str, ApiKey]](
    lambda _: {}, lambda keys, event, stored: evolve_keys(keys, event, stored.occurred_at)
)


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
        self._live = TtlCache(self._read_live)

    async def authenticate(self, secret: str) -> ApiKey | None:
        digest = _digest(secret)
        if key := self._from_settings.get(digest) or (await self._live.get()).get(digest):
            return key
        return (await self._live.get(max_age_seconds=0)).get(digest)

    async def live_key(self, key_id: str) -> ApiKey | None:
        keys = (*self._from_settings.values(), *(await self._live.get()).values())
        return next((key for key in keys if key.id == key_id), None)

    async def all(self) -> list[ApiKey]:
        """Those in the log, revoked ones too."""
        return list((await _KEYS.load(self._store, KEYS_STREAM)).values())

    async def create(self, actor: str, name: str, role: Role) -> tuple[ApiKey, str]:
        """The secret is returned this once, and stored nowhere."""
        check_actor_name("name", name)
        key_id, secret = f"key_{secrets.token_hex(8)}", f"olk_{secrets.token_hex(24)}"
        # The digest opens nothing until the event below names its key.
        await self._store.database.run(insert(api_key_secrets).values(digest=_digest(secret), key_id=key_id))

        def add(keys: dict[str, ApiKey]) -> list[ApiKeyCreated]:
            if any(key.name == name and not key.revoked_at for key in (*keys.values(), *self._from_settings.values())):
                raise Refusal(Code.KEY_NAME_IN_USE, f"A key named {name} exists. Revoke it, or choose another name.")
            return [ApiKeyCreated(key_id=key_id, name=name, role=role)]

        return (await _KEYS.change(self._store, KEYS_STREAM, actor, add))[key_id], secret

    async def revoke(self, actor: str, id_or_name: str) -> ApiKey:
        """Once this returns, no instance accepts the key."""
        named = [key.id for key in await self.all() if id_or_name in (key.id, key.name)]
        if not named:
            raise Refusal(Code.NOT_FOUND, "No key has this id or name. See `onceledger keys list`.")

        def end(keys: dict[str, ApiKey]) -> list[ApiKeyRevoked]:
            return [] if keys[named[-1]].revoked_at else [ApiKeyRevoked(key_id=named[-1])]

        keys = await _KEYS.change(self._store, KEYS_STREAM, actor, end)
        await wait_out_caches()
        return keys[named[-1]]

    async def _read_live(self) -> dict[bytes, ApiKey]:
        """By the digests of their secrets."""
        keys = await _KEYS.load(self._store, KEYS_STREAM)
        digests = await self._store.database.run(select(api_key_secrets))
        return {row.digest: key for row in digests if (key := keys.get(row.key_id)) and not key.revoked_at}


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()
