"""Drawing a page. Everything that goes into a template is escaped, and nothing is ever marked as safe."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from api.console import messages
from api.console.assets import ASSETS
from api.console.request import ConsolePage, ConsoleRequest, link
from api.presenting import labels as labels
from api.presenting.display import money
from ledger.alarms.views import read_alarms
from ledger.controls.streams import read_controls
from ledger.controls.views import pauses_view
from ledger.domain.money import major_units
from ledger.domain.refusals import Refusal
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
    "assets": ASSETS,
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


async def render(visit: ConsoleRequest, page: ConsolePage, refusal: Refusal | None = None) -> HTMLResponse:
    """With the menu and the banners. The pause is read afresh, so that whoever has just set it sees it."""
    store = visit.services.store
    controls, alarms = await asyncio.gather(read_controls(store), read_alarms(store))
    pauses = defaultdict(list)
    for scope, pause in sorted(controls.pauses.items()):
        for each in (replace(pause, later=()), *pause.later):
            pauses[each].append(scope)
    around = {
        "visit": visit,
        "refusal": refusal,
        "pauses": pauses,
        "alarms": alarms,
        "hold": pauses_view(controls).hold,
    }
    return render_plain(ConsolePage(page.template, **around | page.context), refusal.code.status if refusal else 200)


def render_plain(page: ConsolePage, status: int = 200) -> HTMLResponse:
    return HTMLResponse(_environment.get_template(page.template).render(page.context), status)
