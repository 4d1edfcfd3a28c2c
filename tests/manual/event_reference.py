"""The events page's tables, from the event classes. Rewrite them: `python -m tests.manual.event_reference`."""

import inspect
from datetime import date, datetime
from types import NoneType
from typing import Annotated, Literal, get_args, get_origin

from pydantic import BaseModel

from ledger.domain import events
from ledger.domain.events.base import EVENT_CLASSES
from tests.support.repository import DOCS

PAGE = DOCS / "reference/events.md"
FIRST_HEADING = "## Charges\n"

_HEADINGS = {
    events.charges: "Charges",
    events.refunds: "Refunds and disputes",
    events.disputes: "Refunds and disputes",
    events.reviews: "Reviews",
    events.operations: "Operations",
    events.alarms: "Alarms",
    events.cleanups: "Cleanups",
    events.books: "Books",
    events.webhooks: "Webhooks",
}
_PLAIN = {str: "", int: "integer", float: "number", bool: "boolean", datetime: "time", date: "date"}


def tables():
    objects, rows = [], {heading: [] for heading in _HEADINGS.values()}
    in_order = sorted(EVENT_CLASSES.items(), key=lambda item: list(_HEADINGS).index(inspect.getmodule(item[1])))
    for (name, schema), event in in_order:
        meaning = " ".join(inspect.getdoc(event).split("\n\n")[0].split())
        version = f" (schema {schema})" * (schema > 1)
        rows[_HEADINGS[inspect.getmodule(event)]].append(
            f"| `{name}`{version} | {_fields(event, objects)} | {meaning} |"
        )
    parts = [[f"## {heading}", "", "| Type | `data` | Meaning |", "|---|---|---|", *rows[heading]] for heading in rows]
    # The list grows while it is read, as objects name others.
    nested = [f"| {model.__name__} | {_fields(model, objects)} |" for model in objects]
    parts.append(["## Objects", "", "| Object | Fields |", "|---|---|", *nested])
    return "\n\n".join("\n".join(part) for part in parts) + "\n"


def _fields(model, objects):
    shown = []
    for name, field in model.model_fields.items():
        kind = _kind(field.annotation, objects)
        shown.append(f"`{name}`{'?' * (NoneType in get_args(field.annotation))}{f' ({kind})' * bool(kind)}")
    return ", ".join(shown)


def _kind(annotation, objects):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return " / ".join(arguments)
    if origin is Annotated:
        return _kind(arguments[0], objects)
    if origin in (tuple, list):
        return f"list of {_kind(arguments[0], objects) or 'text'}"
    if origin is dict:
        return f"map to {_kind(arguments[1], objects) or 'text'}"
    if origin:
        return " or ".join(_kind(part, objects) for part in arguments if part is not NoneType)
    if issubclass(annotation, BaseModel):
        objects += [annotation] * (annotation not in objects)
        return annotation.__name__
    return _PLAIN[annotation]


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(FIRST_HEADING)[0] + tables())
