"""The period that a report covers."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ledger.domain.refusals import invalid


@dataclass(frozen=True, slots=True)
class Period:
    """From `start` up to but not including `end`. The zone says where its days begin."""

    start: datetime | None
    end: datetime | None
    zone: ZoneInfo

    @property
    def month(self) -> str | None:
        """Such as `2026-11`, if it is exactly a month."""
        is_one = self.start and (self.start, self.end) == month_around(self.start, self.zone)
        return f"{self.start.astimezone(self.zone):%Y-%m}" if self.start and is_one else None


def month(name: str, zone: ZoneInfo) -> Period:
    return Period(*month_bounds(name, zone), zone)


def month_bounds(name: str, zone: ZoneInfo) -> tuple[datetime, datetime]:
    found = re.fullmatch(r"(\d{4})-(\d\d?)", name, re.ASCII)
    if not found or not 1971 <= (year := int(found[1])) < 9000 or not 1 <= (number := int(found[2])) <= 12:
        raise invalid("month", "must be a year and a month, such as 2026-12")
    return month_around(datetime(year, number, 15, tzinfo=zone), zone)


def month_around(moment: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    year, number = (local := moment.astimezone(zone)).year, local.month
    start, end = datetime(year, number, 1, tzinfo=zone), datetime(year + number // 12, number % 12 + 1, 1, tzinfo=zone)
    return start.astimezone(UTC), end.astimezone(UTC)


def choose_period(month_name: str | None, start: datetime | None, end: datetime | None, zone: ZoneInfo) -> Period:
    if month_name is not None:
        if start or end:
            raise invalid("month", "cannot be given together with from or to")
        return month(month_name, zone)
    start, end = start and start.astimezone(UTC), end and end.astimezone(UTC)
    if start and end and end <= start:
        raise invalid("to", "must be later than from. It is exclusive: for one day, give the next")
    return Period(start, end, zone)


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise invalid("timezone", "must be an IANA time zone, such as Africa/Johannesburg") from None
