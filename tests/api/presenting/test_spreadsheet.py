import csv

import pytest

from api.presenting.spreadsheet import csv_lines


@pytest.mark.parametrize("text", ["=1+1", " +1", "-1", "@A1", "\t=1", "\r=1", "\uff1d1", "a;=1", 'a;"=1', "a\n=1"])
@pytest.mark.parametrize("separator", ",;\t")
def test_no_text_becomes_a_formula_whichever_separator_the_spreadsheet_expects(text, separator):
    (line,) = csv_lines([["first", text, "last"]])

    cells = [cell.strip() for cells in csv.reader(line.splitlines(), delimiter=separator) for cell in cells]

    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@", "\uff1d"))]


def test_numbers_and_harmless_text_are_left_alone():
    assert list(csv_lines([[-5, "a-b, c", "a@example.com", None]])) == ['-5,"a-b, c",a@example.com,\r\n']
