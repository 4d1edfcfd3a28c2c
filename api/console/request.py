"""One request to the console, and the console's URLs."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from fastapi import Request
from fastapi.datastructures import QueryParams
from fastapi.responses import RedirectResponse

from api.console.sessions import HOME, csrf_token
from api.presenting.display import parse_time
from api.wiring import Services
from ledger.access.rules import ApiKey, Permission
from ledger.domain.refusals import Refusal, invalid
from ledger.domain.text import is_storable
from ledger.service.runner import Caller

PAGE_SIZE = 25

Choice = TypeVar("Choice", bound=str)


def link(path: str = "", /, **query: object) -> str:
    """A console URL. Empty parameters are left out."""
    given = urlencode({name: value for name, value in query.items() if value not in (None, "", [])}, doseq=True)
    return HOME + path + (f"?{given}" if given else "")


def redirect_to(url: str) -> RedirectResponse:
    """303, so that the browser follows a form with a GET."""
    return RedirectResponse(url, 303)


def redirect(path: str = "", /, **query: object) -> RedirectResponse:
    return redirect_to(link(path, **query))


@dataclass(slots=True)
class ConsoleRequest:
    request: Request
    services: Services
    key: ApiKey
    session: str
    query: QueryParams = field(default_factory=QueryParams)
    form: QueryParams = field(default_factory=QueryParams)
    refusal: Refusal | None = None  # shown on the page, and its status

    @property
    def csrf(self) -> str:
        return csrf_token(self.session)

    @property
    def zone(self) -> ZoneInfo:
        return self.services.settings.timezone

    @property
    def now(self) -> datetime:
        return self.services.log.now()

    @property
    def caller(self) -> Caller:
        """Each drawing of a form has a key of its own, so sending it twice acts once."""
        press = self.form.get("press", "")
        if not re.fullmatch(r"[0-9a-f]{32}", press):
            raise invalid("press", "is missing. Open the form again")
        fields = [item for item in self.form.multi_items() if item[0] != "csrf"]
        return Caller.with_key(self.key.name, f"console-{press}", self.request.scope["path"], fields)

    @property
    def given(self) -> QueryParams:
        """The form that was sent or else the query."""
        return self.form or self.query

    def may(self, permission: str) -> bool:
        return self.key.may(Permission[permission])

    def text(self, name: str) -> str | None:
        value = self.given.get(name, "").strip()
        if not is_storable(value):
            raise invalid(name, "must not hold NUL")
        return value or None

    def number(self, name: str) -> int | None:
        """Also as the pages print one, with commas."""
        if (value := self.text(name)) and not re.fullmatch(r"[0-9]{1,15}|[0-9]{1,3}(,[0-9]{3}){1,4}", value):
            raise invalid(name, "must be a whole number")
        return int(value.replace(",", "")) if value else None

    def time(self, name: str) -> datetime | None:
        return parse_time(name, value, self.zone, self.now) if (value := self.text(name)) else None

    def choice(self, name: str, choices: Collection[Choice]) -> Choice | None:
        if (value := self.text(name)) is None:
            return None
        for choice in choices:
            if choice == value:
                return choice
        raise invalid(name, f"must be one of: {', '.join(choices)}")

    def here(self, **changes: object) -> str:
        """This page with other parameters, from its start unless `cursor` is one of them."""
        query = self.request.query_params
        kept = {name: query.getlist(name) for name in query if name not in ("cursor", "done")}
        return link(quote(self.request.scope["path"].removeprefix(HOME)), **kept | changes)
