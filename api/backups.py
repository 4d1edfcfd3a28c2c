"""Backing the embedded database up, and restoring it paused."""

import asyncio
from datetime import datetime
from pathlib import Path

from api.services import no_ledger, open_services
from api.settings import BadSetting, Settings
from ledger.domain.events.operations import Mode
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.service.controls import PauseRequest, pause
from ledger.service.log import Caller, utc_now
from ledger.service.views import View
from ledger.store.backup import dumps
from ledger.store.backup.replacing import Replaceable
from projections.rebuild import Progress, rebuild

# They are made again from the log, so a backup has no need of them.
_PROJECTIONS = "projections_v*"
_PAUSE = PauseRequest(scope="all", reason="Restored from a backup. Run `onceledger reconcile --adopt`, then resume.")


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
            restored = asyncio.run(_prepare(settings.model_copy(update={"data_dir": draft.data_dir}), caller, progress))
        aside = server.data_dir / f"replaced-{_stamp()}"
        return restored.model_copy(update={"replaced": aside if server.replace_with(draft, aside) else None})


async def _prepare(settings: Settings, caller: Caller, progress: Progress) -> Restoration:
    async with open_services(settings) as services:
        (last,) = await services.store.read_log(await services.store.head() - 1, 1)
        await pause(services.log, caller, _PAUSE)
        await rebuild(services.store, progress, only_if_missing=True)
        return Restoration(
            ledger=services.log.ledger_id,
            mode=services.mode,
            position=last.position,
            last_event_at=last.recorded_at,
            replaced=None,
        )


def _require_embedded(settings: Settings, program: str) -> None:
    if settings.database_url:
        raise BadSetting(
            f"ONCELEDGER_DATABASE_URL is set, and this command is for the embedded database. Use {program}, "
            "and follow docs/backup.md: a restored ledger must be paused before it is served."
        )


def _stamp() -> str:
    return f"{utc_now():%Y%m%dT%H%M%SZ}"
