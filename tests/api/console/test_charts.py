from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from api.console.charts import Periods, column_chart
from api.presenting.labels import Badge

# An hour after Europe's clocks went back.
END = datetime(2026, 10, 25, 2, 7, tzinfo=UTC)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Asia/Kathmandu"])
@pytest.mark.parametrize("hours", [6, 24, 168, 720, 9000])
def test_periods_cover_the_span_and_begin_on_quarters_of_an_hour(zone, hours):
    start = END - timedelta(hours=hours)
    edges = Periods.covering(start, END, ZoneInfo(zone), timedelta(minutes=15)).edges

    assert edges[0] <= start < edges[1]
    assert edges[-2] <= END < edges[-1]
    assert all(before < after and after.minute % 15 == 0 for before, after in pairwise(edges))


def test_a_day_is_a_day_of_the_zones_own_clock():
    edges = Periods.covering(END - timedelta(days=30), END, ZoneInfo("Europe/Berlin")).edges

    assert edges[-1] - edges[-2] == timedelta(hours=25)


def test_columns_stack_against_a_round_scale():
    periods = Periods.covering(END - timedelta(minutes=1), END, ZoneInfo("UTC"))
    chart = column_chart(periods, {Badge("Paid", "good"): [30, 0], Badge("Failed", "bad"): [6, 0]}, str, str)

    assert chart.ticks == ["40", "20", "0"]
    assert [column.blocks for column in chart.columns] == [[("good", 25, 75), ("bad", 10, 15)], []]
