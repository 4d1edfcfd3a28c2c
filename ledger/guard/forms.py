"""Stripe's form encoding, read so strictly that Stripe cannot take a parameter for anything else than we did."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import quote_plus, unquote_to_bytes

from ledger.guard.errors import GuardError, unreadable

MAX_FIELDS = 5000

_NAME = re.compile(r"[A-Za-z0-9_]{1,100}(?:\[[^\[\]]{0,200}\]){0,12}")
_BAD_ESCAPE = re.compile(rb"%(?![0-9A-Fa-f]{2})")


@dataclass(frozen=True, slots=True)
class Form:
    """Names stay flat, as in `metadata[order_id]`, and in the order in which they came."""

    fields: tuple[tuple[str, str], ...] = ()

    def get(self, name: str) -> str | None:
        """Refuses a list or a hash where one value belongs."""
        for given, value in self.fields:
            if given == name:
                return value
            if given.startswith(name + "["):
                raise unreadable(name, "must be a single value")
        return None

    def only(self, *names: str) -> "Form":
        """Each name stands for all that lies under it too."""
        return self.where(lambda name: _is_under(name, names))

    def without(self, *names: str) -> "Form":
        return self.where(lambda name: not _is_under(name, names))

    def where(self, is_kept: Callable[[str], bool]) -> "Form":
        return Form(tuple(field for field in self.fields if is_kept(field[0])))

    def plus(self, more: Mapping[str, str]) -> "Form":
        return Form((*self.fields, *more.items()))

    def hash_of(self, outer: str) -> dict[str, str]:
        """Refuses one value where a hash belongs, as our mark could not stand beside it."""
        if single := next((name for name, value in self.fields if value and _is_under(outer, (name,))), None):
            raise unreadable(single, "must be a hash")
        inside = ((name[len(outer) + 1 : -1], value) for name, value in self.fields if name.startswith(outer + "["))
        return dict(inside)

    def in_order(self) -> "Form":
        """The same for the same parameters in any order. Within a list with no indexes, order is meaning."""
        return Form(tuple(sorted(self.fields, key=lambda field: field[0].partition("[]")[0])))

    def encode(self) -> bytes:
        return "&".join(f"{quote_plus(name)}={quote_plus(value)}" for name, value in self.fields).encode()


def parse_form(query: bytes, body: bytes) -> Form:
    if query.count(b"&") + body.count(b"&") >= MAX_FIELDS:
        raise GuardError(400, "invalid_request", f"The request has more than {MAX_FIELDS} parameters.")
    form = Form((*_fields(query), *_fields(body)))
    values: set[str] = set()
    hashes: set[str] = set()
    for name, _ in form.fields:
        outers = {name[:place] for place, letter in enumerate(name) if letter == "["}
        if (name in values and "[]" not in name) or name in hashes or outers & values:
            raise unreadable(name, "is given more than once")
        values.add(name)
        hashes |= outers
    return form


def _fields(encoded: bytes) -> Iterator[tuple[str, str]]:
    for part in filter(None, encoded.split(b"&")):
        raw_name, equals, raw_value = part.partition(b"=")
        name = _text(raw_name)
        if not equals or name is None or not _NAME.fullmatch(name):
            raise unreadable(None, "cannot be read. Send form fields such as metadata[order_id]=1001")
        if (value := _text(raw_value)) is None:
            raise unreadable(name, "is not percent-encoded UTF-8 text")
        yield name, value


def _text(encoded: bytes) -> str | None:
    try:
        text = unquote_to_bytes(encoded.replace(b"+", b" ")).decode()
    except UnicodeDecodeError:
        return None
    return None if "\0" in text or _BAD_ESCAPE.search(encoded) else text


def _is_under(name: str, outers: tuple[str, ...]) -> bool:
    return name.startswith(outers) and any(name == outer or name.startswith(outer + "[") for outer in outers)
