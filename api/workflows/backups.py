"""Backing the embedded database up, and restoring it paused."""

import asyncio
from datetime import datetime
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy.exc import DBAPIError

from api.settings import BadSetting, Settings
from api.wiring import Services, no_ledger, open_services, secret_key
from ledger.controls.commands import record_pause
from ledger.controls.requests import PauseRequest
from ledger.controls.rules import RESTORED_FROM_BACKUP
from ledger.domain.events.operations import Mode
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.embedded import dumps
from ledger.embedded.replacing import Replaceable
from ledger.restores.carrying_over import CarriedOver, Ledgers, carry_over
from ledger.service.identity import LEDGER_STREAM
from ledger.service.runner import Caller, utc_now
from ledger.service.views import View
from ledger.shop_webhooks.endpoints import Endpoints
from ledger.store.database import Database
from ledger.store.postgres import PostgresStore
from ledger.store.schema import UnusableDatabase
from projections.engine.definition import SCHEMA
from projections.engine.rebuild import Progress, rebuild

# They are made again from the log, so a backup has no need of them.
_PROJECTIONS = f"{SCHEMA}*"
_PAUSE = PauseRequest(scope="all", reason=RESTORED_FROM_BACKUP)


class Backup(View):
    file: Path
    bytes: int
    position: int
    hash: str


class Restoration(View):
    ledger: str
    mode: Mode
    position: int
    last_event_at: datetime
    replaced: Path | None
    carried_over: CarriedOver | None
    not_carried_over: str | None  # why, though a ledger was replaced


def back_up(settings: Settings, target: Path) -> Backup:
    _require_embedded(settings, "pg_dump")
    server = Replaceable(settings.home)
    if not server.exists():
        raise no_ledger(settings)
    if target.is_dir():
        target /= f"onceledger-{_stamp()}.backup"
    if target.exists():
        raise invalid("FILE", f"{target} exists, and a backup replaces nothing. Give a new name, or a folder")
    if not target.parent.is_dir():
        raise invalid("FILE", f"there is no folder {target.parent}")
    with server.tidied_if_killed(), server:
        position, head_hash, size = dumps.dump(server, target, _PROJECTIONS)
    return Backup(file=target, bytes=size, position=position, hash=head_hash)


def restore(settings: Settings, source: Path, caller: Caller, replace: bool, progress: Progress) -> Restoration:
    """The ledger is paused before it takes its place, so there is no moment at which it could charge."""
    _require_embedded(settings, "pg_restore")
    server = Replaceable(settings.home)
    with server.draft(dumps.major_version(source)) as draft:
        if server.cluster.exists() and not replace:
            advice = "Add --replace to set it aside, or restore into another ONCELEDGER_DATA_DIR."
            raise Refusal(Code.INVALID_REQUEST, f"{settings.home} already holds a ledger. {advice}")
        dumps.require_whole(source)
        with draft:
            dumps.load(draft, source)
            in_draft = _for_draft(settings, draft.data_dir)
            restored = asyncio.run(_prepare(in_draft, server, caller, progress))
        aside = server.data_dir / f"replaced-{_stamp()}"
        return restored.model_copy(update={"replaced": aside if server.replace_with(draft, aside) else None})


async def _prepare(settings: Settings, server: Replaceable, caller: Caller, progress: Progress) -> Restoration:
    async with open_services(settings, upgrade=True) as services:
        (last,) = await services.store.read_log(await services.store.head() - 1, 1)
        await record_pause(services.log, caller, _PAUSE)
        carried = await _carry_over(services, server, caller) if server.cluster.exists() else None
        await rebuild(services.store, progress, only_if_missing=True)
        return Restoration(
            ledger=services.log.ledger_id,
            mode=services.mode,
            position=last.position,
            last_event_at=last.recorded_at,
            replaced=None,
            carried_over=None if isinstance(carried, str) else carried,
            not_carried_over=carried if isinstance(carried, str) else None,
        )


async def _carry_over(services: Services, server: Replaceable, caller: Caller) -> CarriedOver | str:
    """Or why not. Damage is the usual reason for a restore, and must not prevent one."""
    try:
        with server.running_beside_draft() as url:
            replaced = PostgresStore(Database(url))
            try:
                ledgers = Ledgers(replaced, services.store)
                first_events = [(await store.read_stream(LEDGER_STREAM))[:1] for store in ledgers]
                if first_events[0] != first_events[1]:
                    return "It is another ledger."
                return await carry_over(ledgers, services.log, Endpoints(services.store), caller.actor)
            finally:
                await replaced.database.close()
    except (UnusableDatabase, Refusal, DBAPIError, OSError, ValueError) as error:
        cause = str(getattr(error, "cause", error)).partition("\n")[0]
        return f"It could not be read: {cause}"


def _for_draft(settings: Settings, folder: Path) -> Settings:
    """With the key of the folder that it will move to, as restoring a backup of format 1 encrypts its endpoints."""
    return settings.model_copy(update={"data_dir": folder, "secret_key": SecretStr(secret_key(settings) or "")})


def _require_embedded(settings: Settings, program: str) -> None:
    if settings.database_url:
        raise BadSetting(
            f"ONCELEDGER_DATABASE_URL is set, and this command is for the embedded database. Use {program}."
        )


def _stamp() -> str:
    return f"{utc_now():%Y%m%dT%H%M%SZ}"
