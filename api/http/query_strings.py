"""A filter that is ignored gives a wrong answer that looks right, so a route takes only the parameters it declares."""

from difflib import get_close_matches
from typing import get_args, get_origin

from fastapi import Request, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute

from ledger.domain.refusals import invalid

_LONGEST_NAME = 64


class QueryNames:
    def __init__(self, route: APIRoute) -> None:
        fields = [field for field in get_flat_params(route.dependant) if isinstance(field.field_info, params.Query)]
        self._known = sorted({field.alias for field in fields})
        self._lists = {field.alias for field in fields if _is_list(field.field_info.annotation)}

    def check(self, request: Request) -> None:
        if not request.scope["query_string"]:
            return
        seen = set()
        for name, _ in request.query_params.multi_items():
            if name not in self._known:
                raise invalid(name[:_LONGEST_NAME], f"is not a query parameter here. {self._advice(name)}")
            if name in seen and name not in self._lists:
                raise invalid(name, "takes one value, and is given more than once")
            seen.add(name)

    def _advice(self, name: str) -> str:
        if nearest := get_close_matches(name[:_LONGEST_NAME].lower(), self._known, n=1):
            return f"Did you mean `{nearest[0]}`?"
        return f"This route takes {', '.join(self._known) or 'none'}"


def _is_list(annotation: object) -> bool:
    return get_origin(annotation) is list or any(map(_is_list, get_args(annotation)))
