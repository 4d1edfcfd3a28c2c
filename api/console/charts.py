"""Stacked columns, laid out in percentages so that the SVG fits any width while its text keeps its size."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import NamedTuple
from zoneinfo import ZoneInfo

from api.presenting.labels import Badge

_MOST_COLUMNS = 48
_LABELS = 5
_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_STEPS = (
    *(timedelta(minutes=minutes) for minutes in (1, 5, 15, 60, 180, 360)),
    *(timedelta(days=days) for days in (1, 7, 14, 28, 91, 364)),
)


@dataclass(frozen=True, slots=True)
class Periods:
    edges: Sequence[datetime]  # in UTC, one more than there are periods
    step: timedelta
    zone: ZoneInfo

    @classmethod
    def covering(cls, start: datetime, end: datetime, zone: ZoneInfo, finest: timedelta = _STEPS[0]) -> "Periods":
        """Round periods of the zone's own clock, the last of which holds `end`."""
        step = next((s for s in _STEPS if s >= finest and (end - start) / s < _MOST_COLUMNS), _STEPS[-1])
        local = start.astimezone(zone)
        midnight = local.replace(hour=0, minute=0, second=0, microsecond=0)
        first = local - (local - midnight) % step
        # Days follow the clock when it changes. Hours do not, or one would vanish or come twice.
        first = first if step > _HOUR else first.astimezone(UTC)
        edges = [first.astimezone(UTC)]
        while edges[-1] <= end:
            edges.append((first + step * len(edges)).astimezone(UTC))
        return cls(edges, step, zone)

    @property
    def count(self) -> int:
        return len(self.edges) - 1

    def span(self, number: int) -> dict[str, str]:
        """As a page's `from` and `to`."""
        start, end = (f"{edge.astimezone(self.zone):%Y-%m-%d %H:%M}" for edge in self.edges[number : number + 2])
        return {"from": start, "to": end}

    def name(self, number: int) -> str:
        local = self.edges[number].astimezone(self.zone)
        if self.step < _DAY:
            return f"{local.day} {local:%b, %H:%M} to {self.edges[number + 1].astimezone(self.zone):%H:%M}"
        return f"{'' if self.step == _DAY else f'{self.step.days} days from '}{local.day} {local:%b %Y}"

    def label(self, number: int) -> str:
        local = self.edges[number].astimezone(self.zone)
        if self.step < _DAY:
            return f"{local:%H:%M}" if self.edges[-2] - self.edges[0] <= _DAY else f"{local.day} {local:%b %H:%M}"
        return f"{local.day} {local:%b}" if self.step.days < 28 else f"{local:%b %Y}"


class Block(NamedTuple):
    tone: str
    top: float
    height: float


class Column(NamedTuple):
    left: float
    blocks: Sequence[Block]
    description: str
    label: str | None
    url: str


class Chart(NamedTuple):
    series: Sequence[Badge]
    columns: Sequence[Column]
    column_width: float
    ticks: Sequence[str]  # from the top down to zero


def column_chart(
    periods: Periods,
    values: Mapping[Badge, Sequence[int]],
    show: Callable[[int], str],
    url: Callable[[dict[str, str]], str],
) -> Chart:
    """`values` has a number for each period of each series, and the first series lies at the bottom."""
    stacks = list(zip(*values.values(), strict=True))
    top, width = _round_ceiling(max(map(sum, stacks))), 100 / len(stacks)
    every = -(-len(stacks) // (_LABELS if len(periods.label(0)) < 9 else _LABELS - 2))
    columns = []
    for number, stack in enumerate(stacks):
        blocks, level, parts = [], 100.0, []
        for series, value in zip(values, stack, strict=True):
            if value > 0:
                level -= (height := max(100 * value / top, 1))  # a lone failure stays visible among thousands
                blocks.append(Block(series.tone, round(level, 2), round(height, 2)))
                parts.append(f"{series.text}: {show(value)}")
        label = periods.label(number) if number % every == every // 2 else None
        description = "\n".join((periods.name(number), *(parts or ["None"])))
        columns.append(Column(round(number * width, 3), blocks, description, label, url(periods.span(number))))
    return Chart(
        list(values), columns, round(width, 3), [re.sub(r"\.0+$", "", show(tick)) for tick in (top, top // 2, 0)]
    )


def _round_ceiling(highest: int) -> int:
    """An even, round number, so that the middle line is one too."""
    ceilings = (digits * int(10**power) for power in count() for digits in (2, 4, 6, 8, 10))
    return next(ceiling for ceiling in ceilings if ceiling >= highest)
