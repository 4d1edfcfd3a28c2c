"""Whatever a file holds, it is read or refused in one line, and never takes the machine's memory."""

import io
import sys
import tracemalloc
import zipfile
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from ledger.domain.money import MAX_AMOUNT
from ledger.domain.refusals import Refusal
from ledger.providers.stripe.export.lines import MAX_CELL, MAX_ROW
from ledger.providers.stripe.export.sources import STANDARD_INPUT
from tests.ledger.providers.stripe.export.test_export_files import complaint, read
from tests.support.exports import USUAL, write_export
from tests.support.fuzzing import damaged

FUZZ = settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
OPTIONAL = ["Refunded date (UTC)", "Disputed Amount", "Dispute Status", "Dispute Date (UTC)", "Card Last4", "Mode"]
CELLS = st.one_of(
    st.text(st.characters(codec="utf-8"), max_size=12),
    st.text("0123456789.,-+ eE'²٣", max_size=25),
    st.text("0123456789-/:. TZ+APM", max_size=25),
    st.sampled_from(["9" * 5000, "0001-01-01 00:00+14:00", "9999-12-31 23:59:59-12:00", "NaN", "1e999", "Refunded"]),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "payments.csv"


@pytest.mark.parametrize(
    ("filling", "cause"),
    [
        (",", f"line 3: a row has over {MAX_ROW:,} characters"),
        ('"\n",', f"a row has over {MAX_ROW:,} characters"),
        ("x", f"line 3: a row has over {MAX_ROW:,} characters"),
    ],
)
def test_a_row_past_the_limit_is_refused_before_it_is_in_memory(path, filling, cause):
    with write_export(path, {}).open("a") as file:
        file.write(filling * (30 * MAX_ROW // len(filling)))
    tracemalloc.start()
    try:
        assert cause in complaint(path)
        assert tracemalloc.get_traced_memory()[1] < 20 * MAX_ROW
    finally:
        tracemalloc.stop()


def test_a_cell_may_be_as_long_as_the_limit_and_no_longer(path):
    assert len(read(write_export(path, *[{"Description": "x" * MAX_CELL}] * 10))) == 10
    assert "line 2: a cell has over 131,072" in complaint(write_export(path, {"Description": "x" * (MAX_CELL + 1)}))


def test_a_pipe_with_an_endless_line_is_not_read_to_its_end(monkeypatch):
    pipe = io.BytesIO(b"x" * 30 * MAX_ROW)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))

    assert "characters in line 1" in complaint(STANDARD_INPUT)
    assert pipe.tell() < 10 * MAX_ROW


def test_a_small_workbook_with_one_far_cell_is_refused_and_ends_no_process(path):
    book = Workbook()
    book.active.append(list(USUAL))
    book.active["MMM9000"] = 1
    book.save(path)

    assert "takes over 900 MB to read" in complaint(path)


def assert_read_or_refused(path, **options):
    try:
        charges = read(path, **options)
    except Refusal as refusal:
        assert refusal.detail.splitlines() == [refusal.detail] and len(refusal.detail) < 1000
    else:
        assert all(0 < charge.amount <= MAX_AMOUNT and charge.created_at.tzinfo for charge in charges)


@FUZZ
@given(st.lists(st.dictionaries(st.sampled_from([*USUAL, *OPTIONAL]), CELLS, max_size=2), min_size=1, max_size=2))
def test_any_cells_are_read_or_refused_in_one_line(path, rows):
    assert_read_or_refused(write_export(path, *rows))


@FUZZ
@given(st.data(), st.booleans())
def test_any_damage_to_a_file_is_read_or_refused_in_one_line(path, data, lenient):
    path.write_bytes(data.draw(damaged(write_export(path, {}, {"Description": 'a "b",\nc'}).read_bytes())))
    assert_read_or_refused(path, lenient=lenient)


@FUZZ
@given(st.data())
def test_any_damage_to_an_archive_is_refused_in_one_line(path, data):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        packed.writestr(zipfile.ZipInfo("é.csv"), "id")
    path.write_bytes(data.draw(damaged(archive.getvalue())))
    assert_read_or_refused(path)
