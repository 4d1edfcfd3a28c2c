"""Checks a request against the `stripe` package's types, which are generated from Stripe's specification."""

import re
import sys
from functools import cache
from operator import attrgetter
from types import SimpleNamespace, UnionType
from typing import Literal, Union, get_args, get_origin

import stripe
import stripe.params
from typing_extensions import get_type_hints, is_typeddict


class NotInStripesSpec(AssertionError):
    pass


def check_request(request):
    """Takes parameters as the adapter makes them, or as a form decodes, where everything is text."""
    path = re.sub(r"/charges/[^/]+/refunds", "/refunds", request.path).replace("/checkout/", "/checkout.")
    _, _, plural, *rest = path.split("/")
    resource, check = _route(request.method, plural, len(rest), rest[1] if len(rest) > 1 else None)
    try:
        check(request.params, "")
        for path in request.params.get("expand", ()):
            _check_expandable(resource, path, request.method == "GET" and not rest)
    except NotInStripesSpec as error:
        raise NotInStripesSpec(f"{request.method} {request.path}: {error}") from None


@cache
def _route(method, plural, depth, verb):
    resource = plural.removesuffix("s").title().replace("_", "").replace("Checkout.", "checkout.")
    usual = {("GET", 0): "List", ("GET", 1): "Retrieve", ("POST", 0): "Create", ("POST", 1): "Update"}
    only_one = {"account": "RetrieveCurrent", "balance": "Retrieve"}
    verb = {"line_items": "list_line_items"}.get(verb, verb)
    action = only_one.get(plural) or (verb.title().replace("_", "") if verb else usual[method, depth])
    try:
        return resource, _checker(attrgetter(f"{resource}{action}Params")(stripe.params))
    except AttributeError:
        raise NotInStripesSpec(f"Stripe has no {method} that would {action} a {resource}") from None


@cache
def _check_expandable(resource, path, is_list):
    name = path.removeprefix("data." if is_list else "").partition(".")[0]
    annotation = str(attrgetter(resource)(stripe).__annotations__.get(name))
    # An id or an object, as Python writes a union before 3.14 and since; or a list.
    is_expandable = re.search(r"Union\[str, |str \| (?!None)|ListObject\[", annotation)
    _require(path.startswith("data.") == is_list and is_expandable, path, "cannot be expanded")


@cache
def _checker(kind):
    origin, parts = get_origin(kind), get_args(kind)
    if is_typeddict(kind):
        return _object_checker(kind)
    if origin in (Union, UnionType):
        return _union_checker(parts)
    if origin is list:
        return lambda value, at: [_checker(parts[0])(item, at) for item in _typed(value, list, at)]
    if origin is Literal:
        return lambda value, at: _require(value in parts, at, f"is not one of {parts}")
    if origin:  # a map, such as metadata
        return lambda value, at: [_typed(item, str, at) for item in _typed(value, dict, at).values()]
    if kind is bool:
        return lambda value, at: _require(str(value).lower() in ("true", "false"), at, "is not a boolean")
    if kind is int:
        return lambda value, at: _require(str(value).removeprefix("-").isdecimal(), at, "is not an integer")
    return lambda value, at: _typed(value, kind, at)


def _object_checker(kind):
    # The options are the package's own, such as `api_key`, and never go in a body.
    options = stripe.RequestOptions.__annotations__ if kind.__name__.endswith("Params") else ()
    own = SimpleNamespace(__annotations__={n: hint for n, hint in kind.__annotations__.items() if n not in options})
    fields = get_type_hints(own, vars(sys.modules[kind.__module__]))
    required = kind.__required_keys__ & fields.keys()

    def check(value, at):
        for name, item in _typed(value, dict, at).items():
            _require(name in fields, f"{at}[{name}]", "is unknown")
            _checker(fields[name])(item, f"{at}[{name}]")
        for name in required:
            _require(name in value, f"{at}[{name}]", "is missing")

    return check


def _union_checker(parts):
    # The package adds `str` to each set of words, for those that Stripe may add later. We send only known ones.
    has_words = any(get_origin(part) is Literal and any(get_args(part)) for part in parts)
    # Maps first: that is what is usually sent, and an exception costs time.
    parts = sorted((part for part in parts if not (has_words and part is str)), key=lambda p: get_origin(p) is Literal)

    def check(value, at):
        problems = []
        for part in parts:
            try:
                return _checker(part)(value, at)
            except NotInStripesSpec as problem:
                problems.append(str(problem))
        raise NotInStripesSpec(", and ".join(problems))

    return check


def _typed(value, kind, at):
    _require(isinstance(value, kind), at, f"is not a {kind.__name__}")
    return value


def _require(holds, at, problem):
    if not holds:
        raise NotInStripesSpec(f"{at} {problem}")
