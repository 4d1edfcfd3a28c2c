"""The rows of a CSV file, within the limits on a row and a cell."""

import csv
from collections.abc import Iterator
from typing import TextIO

MAX_ROW = 2**20  # characters, over all of the row's lines
MAX_CELL = csv.field_size_limit()


class RowTooLong(Exception):
    pass


class Rows:
    """`csv` limits a cell, but reads a line of any length, and joins any number of them into one row."""

    def __init__(self, file: TextIO, separator: str) -> None:
        self._file = file
        self._room = MAX_ROW
        self._reader = csv.reader(self._lines(), delimiter=separator, skipinitialspace=True, strict=True)

    @property
    def line_num(self) -> int:
        return self._reader.line_num

    def __iter__(self) -> Iterator[list[str]]:
        for row in self._reader:
            self._room = MAX_ROW
            yield row

    def _lines(self) -> Iterator[str]:
        while line := self._file.readline(MAX_ROW + 1):
            self._room -= len(line)
            if self._room < 0:
                raise RowTooLong
            yield line
