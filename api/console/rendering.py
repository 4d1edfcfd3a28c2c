"""Drawing a page. Everything that goes into a template is escaped, and nothing is ever marked as safe."""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from api.console import messages
from api.console.request import ConsoleRequest, link
from api.http.problems import status_of
from api.monitoring.health import read_health
from api.presenting import labels
from api.presenting.display import money
from ledger.alarms.views import read_alarms
from ledger.controls.streams import read_controls
from ledger.controls.views import pauses_view
from ledger.domain.money import major_units
from ledger.service.views import event_view
from ledger.store.records import Recorded


def _pairs(values: Iterable[str]) -> list[tuple[str, str]]:
    """As choices that are their own labels."""
    return [(value, value) for value in values]


def _raw_event(recorded: Recorded) -> str:
    return event_view(recorded).model_dump_json(indent=2)


_environment = Environment(
    loader=PackageLoader("api.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals |= {
    "link": link,
    "labels": labels,
    "messages": messages,
    "new_press": lambda: secrets.token_hex(16),
}
_environment.filters |= {
    "money": money,
    "major_units": major_units,
    "raw_event": _raw_event,
    "count": labels.count,
    "pairs": _pairs,
}


async def render(console: ConsoleRequest, template: str, /, **context: object) -> HTMLResponse:
    """With the menu and the banners. The pause is read afresh, so that whoever has just set it sees it."""
    store = console.services.store
    controls = await read_controls(store)
    pauses = defaultdict(list)
    for scope, pause in sorted(controls.pauses.items()):
        for each in (replace(pause, later=()), *pause.later):
            pauses[each].append(scope)
    frame = {
        "console": console,
        "refusal": console.refusal,
        "pauses": pauses,
        "alarms": await read_alarms(store, controls),
        "hold": pauses_view(controls).hold,
        "health": await read_health(store),
        "stale_at": (stale_at := console.services.reader.stale_at),
        "stale_since": None if stale_at is None else await console.services.reader.behind_since(stale_at),
    }
    return render_plain(template, status_of(console.refusal.code) if console.refusal else 200, **frame | context)


def render_plain(template: str, status: int, /, **context: object) -> HTMLResponse:
    return HTMLResponse(_environment.get_template(template).render(context), status)
