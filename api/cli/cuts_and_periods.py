"""The options by which reports choose a period and a cut of the log."""

from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from api.cli.output import local_zone
from api.presenting.display import parse_time
from api.wiring import Services
from ledger.service.runner import utc_now
from projections.books.periods import Period, choose_period, time_zone
from projections.engine.cuts import resolve_cut

Month = Annotated[str | None, typer.Option(metavar="2026-12", help="In place of --from and --to.")]
Zone = Annotated[str | None, typer.Option("--timezone", help="Where months and days begin. By default, the setting.")]
OneCurrency = Annotated[str | None, typer.Option("--currency", metavar="CODE", help="Only this currency.")]
AtPosition = Annotated[int | None, typer.Option(min=0, max=2**63 - 1, help="As things stood after this event.")]
AsOf = Annotated[str | None, typer.Option(metavar="TIME", help="As things stood at this past time.")]


def typed_zone(name: str | None) -> ZoneInfo:
    return time_zone(name) if name else local_zone()


def typed_period(month: str | None, start: str | None, end: str | None, zone_name: str | None) -> Period:
    zone, now = typed_zone(zone_name), utc_now()
    since = None if start is None else parse_time("--from", start, zone, now)
    until = None if end is None else parse_time("--to", end, zone, now)
    return choose_period(month, since, until, zone)


async def typed_cut(services: Services, at_position: int | None, as_of: str | None, zone: ZoneInfo) -> int | None:
    moment = None if as_of is None else parse_time("--as-of", as_of, zone, utc_now())
    return await resolve_cut(services.store, at_position, moment)
