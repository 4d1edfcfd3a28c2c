"""Tables for people, JSON for programs, CSV for spreadsheets. Users' text stays text in all three."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import TypeVar
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from api.presenting.display import local_time
from api.presenting.spreadsheet import csv_lines
from api.settings import load_settings

_PIPED_WIDTH = 240

AnyView = TypeVar("AnyView", bound=BaseModel)


def say(*lines: str) -> None:
    print("\n".join(map(_harmless, lines)))


def warn(*lines: str) -> None:
    sys.stdout.flush()  # so that it follows what it speaks of
    print("\n".join(map(_harmless, lines)), file=sys.stderr)


@cache
def local_zone() -> ZoneInfo:
    return load_settings().timezone


def when(moment: datetime) -> str:
    return local_time(moment, local_zone())


def heading(title: str) -> None:
    Console().print(Text(f"\n{title}", style="bold"), soft_wrap=True)


def print_json(view: BaseModel) -> None:
    print(view.model_dump_json(indent=2))


def print_view(view: AnyView, as_json: bool, for_people: Callable[[AnyView], None]) -> None:
    (print_json if as_json else for_people)(view)


def say_or_json(view: BaseModel, as_json: bool, *lines: str) -> None:
    print_view(view, as_json, lambda _: say(*lines))


def print_csv(rows: Iterable[Sequence[object]]) -> None:
    sys.stdout.writelines(csv_lines(rows))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], numbers: Collection[str] = ()) -> None:
    """`numbers` names the columns to set flush right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for title in headings:
        table.add_column(title, justify="right" if title in numbers else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else _harmless(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    with console.capture() as drawn:
        console.print(table)
    sys.stdout.writelines(line.rstrip() + "\n" for line in drawn.get().splitlines())


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of how much is done and how much there is. Drawn only on a terminal."""
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty(), redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)


def _harmless(text: str) -> str:
    """An escape sequence in a description must not reach the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
