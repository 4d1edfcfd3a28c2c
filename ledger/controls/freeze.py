"""The weekly hours in which risky changes are refused."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEK_MINUTES = 7 * 24 * 60
_MOMENT = rf"\s*({'|'.join(_DAYS)})[a-z]*\s+([01]?\d|2[0-3]):([0-5]\d)\s*"


class Window(NamedTuple):
    """In minutes since Monday midnight. It may wrap round the end of the week."""

    start: int
    end: int

    def covers(self, local_time: datetime) -> bool:
        minute = _minute_of_week(local_time.weekday(), local_time.hour, local_time.minute)
        return self.start <= minute < self.end if self.start < self.end else not self.end <= minute < self.start


def parse_freeze(text: str) -> list[Window]:
    windows = []
    for part in filter(str.strip, text.split(",")):
        found = re.fullmatch(f"{_MOMENT}-{_MOMENT}", part.lower())
        if not found:
            raise ValueError("must look like 'Fri 14:00-Mon 08:00' (several with commas between), or be empty")
        ends = (found.groups()[:3], found.groups()[3:])
        windows.append(Window(*(_minute_of_week(_DAYS.index(day), int(h), int(m)) for day, h, m in ends)))
    return windows


def frozen_until(freeze: str, local_time: datetime) -> datetime | None:
    """None outside a freeze. Windows that touch count as one, for up to a week."""
    windows = parse_freeze(freeze)
    end = start = local_time.replace(second=0, microsecond=0)
    while end - start < timedelta(weeks=1) and (window := next((w for w in windows if w.covers(end)), None)):
        minutes = (window.end - _minute_of_week(end.weekday(), end.hour, end.minute)) % _WEEK_MINUTES
        end += timedelta(minutes=minutes or _WEEK_MINUTES)
    return end if end > start else None


def _minute_of_week(weekday: int, hour: int, minute: int) -> int:
    return (weekday * 24 + hour) * 60 + minute
