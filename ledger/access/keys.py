"""API keys. The log says who holds which role; a table beside it holds the digests of their secrets."""

import secrets
from collections.abc import Mapping
from datetime import datetime
from hashlib import sha256

from sqlalchemy import insert, select

from ledger.access.names import check_key_name
from ledger.access.rules import KEYS_STREAM, ApiKey, Permission, evolve_keys
from ledger.domain.events.operations import ApiKeyCreated, ApiKeyRevoked, Role
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.service.aggregate import Aggregate
from ledger.service.cache import TtlCache, wait_out_caches
from ledger.service.runner import utc_now
from ledger.store.postgres import PostgresStore
from ledger.store.tables import api_key_secrets

_SETTINGS_KEY_NAME = "admin"
_KEYS = Aggregate[dict[str, ApiKey]](
    lambda _: {}, lambda keys, event, stored: evolve_keys(keys, event, stored.occurred_at)
)


class Keys:
    def __init__(self, store: PostgresStore, admin_secret: str | None, is_live: bool = False) -> None:
        self._store = store
        # Some of Stripe's libraries check the form of a key.
        self._guard_prefix = "rk_live_olk" if is_live else "rk_test_olk"
        self._from_settings: dict[bytes, ApiKey] = {}
        if admin_secret:
            # The id changes with the secret, so that whatever hangs on the old key dies with it.
            key_id = f"key_settings_{sha256(_digest(admin_secret)).hexdigest()[:12]}"
            self._from_settings[_digest(admin_secret)] = ApiKey(key_id, _SETTINGS_KEY_NAME, "admin")
        self._stored = TtlCache(self._read_stored)

    async def authenticate(self, secret: str) -> ApiKey | None:
        digest = _digest(secret)
        key = self._from_settings.get(digest) or (await self._stored.get()).get(digest)
        key = key or (await self._stored.get(max_age_seconds=0)).get(digest)
        return key if key and key.is_live(utc_now()) else None

    async def load(self) -> None:
        await self._stored.get()

    def last_loaded(self, secret: str) -> ApiKey | None:
        """For when the database is away, and nothing can be revoked."""
        key = self._from_settings.get(digest := _digest(secret)) or (self._stored.last or {}).get(digest)
        return key if key and key.is_live(utc_now()) else None

    async def live_key(self, key_id: str) -> ApiKey | None:
        keys = (*self._from_settings.values(), *(await self._stored.get()).values())
        return next((key for key in keys if key.id == key_id and key.is_live(utc_now())), None)

    async def named(self, name: str) -> ApiKey | None:
        """The live key of this name or else the last, whose limit still binds a cleanup that it applied."""
        keys = [*self._from_settings.values(), *(await self._stored.get()).values()]
        if all(key.name != name for key in keys):  # it may be a moment old, and no key would mean no limit
            keys += (await self._stored.get(max_age_seconds=0)).values()
        named, now = [key for key in reversed(keys) if key.name == name], utc_now()
        return max(named, key=lambda key: key.is_live(now), default=None)

    async def all(self) -> list[ApiKey]:
        """Those in the log, revoked and expired ones too."""
        return list((await _KEYS.load(self._store, KEYS_STREAM)).values())

    async def create(
        self,
        actor: str,
        name: str,
        role: Role,
        expires_at: datetime | None = None,
        refund_limits: Mapping[str, int] | None = None,
    ) -> tuple[ApiKey, str]:
        """The secret is returned this once, and stored nowhere."""
        check_key_name(name)
        if expires_at and expires_at <= utc_now():
            raise invalid("expires", "must be in the future")
        if refund_limits and role not in (*Permission.REFUND.roles, "guard"):
            raise invalid("refund-limit", f"means nothing for the {role} role, which may not refund")
        prefix = self._guard_prefix if role == "guard" else "olk_"
        key_id, secret = f"key_{secrets.token_hex(8)}", prefix + secrets.token_hex(24)
        # The digest opens nothing until the event below names its key.
        await self._store.database.run(insert(api_key_secrets).values(digest=_digest(secret), key_id=key_id))

        def add(keys: dict[str, ApiKey]) -> list[ApiKeyRevoked | ApiKeyCreated]:
            namesakes = [
                k for k in (*keys.values(), *self._from_settings.values()) if k.name == name and not k.revoked_at
            ]
            if any(key.is_live(utc_now()) for key in namesakes):
                raise Refusal(Code.KEY_NAME_IN_USE, f"A key named {name} exists. Revoke it, or choose another name.")
            limits = dict(refund_limits) if refund_limits else None
            created = ApiKeyCreated(key_id=key_id, name=name, role=role, expires_at=expires_at, refund_limits=limits)
            # An expired key is revoked too, or a slow clock would leave two live keys under one name.
            return [*(ApiKeyRevoked(key_id=key.id) for key in namesakes), created]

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

    async def _read_stored(self) -> dict[bytes, ApiKey]:
        """By the digests of their secrets, oldest first."""
        keys = await _KEYS.load(self._store, KEYS_STREAM)
        digests = {row.key_id: row.digest for row in await self._store.database.run(select(api_key_secrets))}
        return {digests[key.id]: key for key in keys.values() if key.id in digests}


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()
