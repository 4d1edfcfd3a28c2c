"""Stripe's form encoding: `metadata[a]=b`, `expand[]=c` and `line_items[0][price_data][currency]=usd`."""

from typing import Any
from urllib.parse import parse_qsl

from ledger.providers.stripe.sandbox.books import SandboxError
from ledger.providers.stripe.transport import Json

_DEEPEST = 10


def decode_form(form: str) -> Json:
    """Of a repeated parameter, the last counts."""
    params: Json = {}
    for name, value in parse_qsl(form, keep_blank_values=True):
        *parents, last = (part.removesuffix("]") for part in name.split("["))
        node = params
        for parent in parents:
            node = node.setdefault(parent or str(len(node)), {})
            if not isinstance(node, dict) or len(parents) > _DEEPEST:
                raise SandboxError(400, None, "A parameter's brackets cannot be read.", param=parents[0])
        node[last or str(len(node))] = value
    return {name: _with_lists(name, value) for name, value in params.items()}


def with_metadata(item: Json, params: Json) -> Json:
    """The item's metadata after a request. An empty value removes its key, and an empty `metadata` removes all."""
    if (given := params.get("metadata", {})) == "":
        return {}
    return {name: value for name, value in (item.get("metadata", {}) | given).items() if value != ""}


def is_true(value: object) -> bool:
    return value in (True, "true", "True")


def _with_lists(name: str, node: Any) -> Any:
    if not isinstance(node, dict) or name == "metadata":
        return node
    if all(key.isdecimal() for key in node):
        return [_with_lists(key, node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(key, value) for key, value in node.items()}
