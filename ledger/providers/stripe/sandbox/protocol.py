"""Stripe's routes, lists and idempotency keys over the sandbox's books. No network here."""

import operator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ledger.providers.stripe.sandbox import intents, refunds, sessions
from ledger.providers.stripe.sandbox.books import Books, SandboxError
from ledger.providers.stripe.sandbox.cards import SLOW_SECONDS, Mishap, behaviour
from ledger.providers.stripe.sandbox.forms import is_true, with_metadata
from ledger.providers.stripe.sandbox.validation import validate
from ledger.providers.stripe.transport import Json, Reply, Request

KEY_LIFE_SECONDS = 24 * 3600

_LISTS = {
    f"{kind}s": kind
    for kind in (
        "payment_intent",
        "charge",
        "refund",
        "dispute",
        "payout",
        "balance_transaction",
        "customer",
        sessions.KIND,
    )
}
_EXPANDABLE = {
    "pi": "payment_intent",
    "ch": "charge",
    "py": "charge",
    "re": "refund",
    "cus": "customer",
    "du": "dispute",
    "txn": "balance_transaction",
}
_BOUNDS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
# What reading a parameter of the wrong shape raises.
_MALFORMED = (KeyError, ValueError, TypeError, AttributeError)
_OWN_ERROR = Reply(500, SandboxError(500, None, "The sandbox failed on purpose.", "api_error").body)


class Served(NamedTuple):
    """The reply, and whether it is to be held back or lost on the way."""

    reply: Reply
    mishap: Mishap | None = None


def serve(books: Books, request: Request, mishap: Mishap | None = None) -> Served:
    """A mishap given here overrides the card's own."""
    if request.method != "POST":
        return Served(_run(books, request))
    if request.key and (repeat := _repeat(books, request, request.key)):
        return Served(repeat)
    try:
        validate(request)
    except SandboxError as rejection:
        return Served(Reply(rejection.status, rejection.body))
    except _MALFORMED as error:
        return Served(_malformed(error))
    mishap = mishap or _mishap_of_card(books, request)
    reply = _OWN_ERROR if mishap == "error_before" else _run(books, request)
    if mishap == "error_before" and request.path.endswith("/refunds"):
        _keep_lost_refund(books, _refund_params(request))
    if mishap == "error_after":
        reply = _OWN_ERROR
    if request.key:
        answered_at = books.clock() + (SLOW_SECONDS if mishap == "slow" else 0)
        remembered = {
            "call": [request.path, request.params],
            "reply": list(reply[:2]),
            "answered_at": answered_at,
        }
        books.objects.put({"object": "key", "id": request.key, **remembered})
    return Served(reply, mishap)


def _repeat(books: Books, request: Request, key: str) -> Reply | None:
    first = books.objects.get("key", key)
    if first is None or books.clock() > first["answered_at"] + KEY_LIFE_SECONDS:
        return None
    if books.clock() < first["answered_at"]:
        return Reply(409, SandboxError(409, "idempotency_key_in_use", "The first request is still running.").body)
    if first["call"] != [request.path, request.params]:
        return Reply(400, SandboxError(400, None, "The key was used with other parameters.", "idempotency_error").body)
    status, body = first["reply"]
    return Reply(status, body, replayed=True)


def _mishap_of_card(books: Books, request: Request) -> Mishap | None:
    with suppress(SandboxError, *_MALFORMED):
        match request.path.split("/")[2:]:
            case ["payment_intents"] if is_true(request.params.get("confirm")):
                return behaviour(request.params.get("payment_method")).on_confirm
            case ["payment_intents", intent_id, "confirm"] if not books.objects.get("mishap", intent_id):
                # Once for each intent, so that a second key gets through.
                method = intents.method_for(books.get("payment_intent", intent_id), request.params)
                if mishap := behaviour(method).on_confirm:
                    books.objects.put({"object": "mishap", "id": intent_id})
                return mishap
            case ["refunds"] | ["charges", _, "refunds"]:
                return behaviour(refunds.charge_for(books, _refund_params(request))["payment_method"]).on_refund
    return None


def _refund_params(request: Request) -> Json:
    """The older route names the charge in its path."""
    match request.path.split("/")[2:]:
        case ["charges", charge_id, "refunds"]:
            return request.params | {"charge": charge_id}
    return request.params


def _keep_lost_refund(books: Books, params: Json) -> None:
    with suppress(SandboxError, KeyError):
        books.add("lost_refund", "lost", status="lost", charge=refunds.charge_for(books, params)["id"], params=params)


def _run(books: Books, request: Request) -> Reply:
    try:
        found = _route(books, request)
    except SandboxError as rejection:
        return Reply(rejection.status, rejection.body)
    except _MALFORMED as error:
        return _malformed(error)
    for path in request.params.get("expand", ()):
        found = _expand(books, found, path.split("."))
    return Reply(200, found)


def _malformed(error: Exception) -> Reply:
    return Reply(400, SandboxError(400, "parameter_missing", f"A parameter is missing or wrong: {error}").body)


def _route(books: Books, request: Request) -> Json:
    params = request.params
    match request.method, *request.path.replace("/checkout/", "/checkout.").split("/")[2:]:
        case "POST", "payment_intents":
            return intents.create(books, params)
        case "POST", "payment_intents", intent_id, "confirm" | "capture" | "cancel" as verb:
            sessions.refuse_if_made_by_checkout(books, intent := books.get("payment_intent", intent_id))
            change = {"confirm": intents.confirm, "capture": intents.capture, "cancel": intents.cancel}[verb]
            intent = change(books, intent, params)
            sessions.follow_intent(books, intent_id)
            return intent
        case "POST", "payment_intents", intent_id:
            return intents.update(books, books.get("payment_intent", intent_id), params)
        case "POST", "checkout.sessions":
            return sessions.create(books, params)
        case "POST", "checkout.sessions", session_id:
            return sessions.update(books, books.get(sessions.KIND, session_id), params)
        case "POST", "checkout.sessions", session_id, "expire":
            return sessions.expire(books, books.get(sessions.KIND, session_id))
        case "GET", "checkout.sessions", session_id, "line_items":
            return sessions.line_items(books, books.get(sessions.KIND, session_id))
        case ("POST", "refunds") | ("POST", "charges", _, "refunds"):
            return refunds.refund(books, _refund_params(request))
        case "GET", "charges", _, "refunds":
            return _list(books, "refund", _refund_params(request))
        case "POST", "refunds" | "charges" | "customers" as plural, item_id:
            item = books.get(_LISTS[plural], item_id)
            return books.change(item, metadata=with_metadata(item, params))
        case "POST", "customers":
            details = {name: params.get(name) for name in ("name", "email", "description")}
            return books.add("customer", "cus", metadata=with_metadata({}, params), **details)
        case "POST", "payouts":
            return books.pay_out(int(params["amount"]), params["currency"])
        case "GET", "balance":
            funds = [{"currency": currency, "amount": amount} for currency, amount in books.balance().items()]
            return {"object": "balance", "livemode": False, "available": funds, "pending": []}
        case "GET", "account":
            return {"id": books.account_id, "object": "account", "default_currency": "usd"}
        case "GET", plural, item_id if plural in _LISTS:
            return books.get(_LISTS[plural], item_id)
        case "GET", plural if plural in _LISTS:
            return _list(books, _LISTS[plural], params)
    raise SandboxError(404, "url_invalid", "The sandbox does not have this route.")


def _list(books: Books, kind: str, params: Json) -> Json:
    charge_id = params.get("source")
    if kind in ("refund", "dispute") and params.keys() & {"charge", "payment_intent"}:
        charge_id = params.get("charge") or books.get("payment_intent", params["payment_intent"])["latest_charge"]
    equal = params.keys() & {"charge", "customer", "payment_intent", "source", "type", "status", "email"}
    bounds = [(_BOUNDS[name], int(bound)) for name, bound in params.get("created", {}).items()]
    matching = (
        item
        for item in books.objects.newest_first(kind, charge_id, params.get("starting_after"))
        if all(item.get(name) == params[name] for name in equal)
        and all(holds(item["created"], bound) for holds, bound in bounds)
    )
    limit = min(int(params.get("limit", 10)), 100)
    page = list(islice(matching, limit + 1))
    url = f"/v1/{kind.replace('.', '/')}s"  # where Stripe's libraries ask for the next page
    return {"object": "list", "url": url, "data": page[:limit], "has_more": len(page) > limit}


def _expand(books: Books, parent: Json, path: list[str]) -> Json:
    if path[:1] == ["refunds"] and parent.get("object") == "charge":
        parent = parent | {"refunds": _list(books, "refund", {"charge": parent["id"]})}
    if path[:1] == ["line_items"] and parent.get("object") == sessions.KIND:
        parent = parent | {"line_items": sessions.line_items(books, parent)}
    if not path or not (child := parent.get(path[0])):
        return parent
    if isinstance(child, list):
        return parent | {path[0]: [_expand(books, item, path[1:]) for item in child]}
    if isinstance(child, str):
        child = books.objects.get(_EXPANDABLE.get(child.partition("_")[0], ""), child)
    return parent | {path[0]: _expand(books, child, path[1:])} if isinstance(child, dict) else parent
