"""Keeps a searched address out of URLs, which proxies log and browsers remember. Only its session can read it back."""

from starlette.datastructures import QueryParams

from ledger.domain.refusals import Code, Refusal
from ledger.store.encryption import Cipher

_SEARCH_FIELDS = ("q", "about", "prefix", "customer")
_HIDDEN = "hidden_"


def shows_address(query: QueryParams) -> bool:
    return any(_is_address(name, value) for name, value in query.multi_items())


def hide_addresses(query: QueryParams, session: str) -> QueryParams:
    return QueryParams(
        [
            (_HIDDEN + name, Cipher(session).encrypt(value)) if _is_address(name, value) else (name, value)
            for name, value in query.multi_items()
            if value and name not in ("csrf", "press")
        ]
    )


def reveal_addresses(query: QueryParams, session: str) -> QueryParams:
    items = query.multi_items()
    for index, (name, value) in enumerate(items):
        if name.startswith(_HIDDEN):
            if not (typed := Cipher(session).decrypt(value)):
                raise Refusal(Code.NOT_FOUND, "This search for an address was made in another sign-in. Search again.")
            items[index] = name.removeprefix(_HIDDEN), typed[0]
    return QueryParams(items)


def _is_address(name: str, value: str) -> bool:
    """Part of one, or a mistyped one, counts."""
    return name in _SEARCH_FIELDS and "@" in value
