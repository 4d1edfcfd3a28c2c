"""Which of Stripe's routes a call is for, and so what the guard does with it."""

import re
from typing import Literal, NamedTuple

from ledger.domain.events.operations import Scope
from ledger.guard.errors import GuardError

Area = Literal["payouts", "transfers", "accounts", "webhook_endpoints", "event_destinations"]
RouteKind = Literal["create_intent", "change_intent", "create_session", "change_session", "create_refund", "other"]


class Route(NamedTuple):
    pattern: str  # such as `POST /v1/charges/{id}/refunds`
    kind: RouteKind = "other"
    moves: Scope | None = None  # the pause that holds it, if it can move money
    area: Area | None = None
    object_id: str = ""
    verb: str = ""


# A shop's own ids, as of coupons, may hold anything. An escape is taken only for what cannot be written without one.
_ESCAPE = r"%(?:2[0-46-9A-Ca-c]|3[A-Fa-f]|40|5[BDEbde]|60|7[B-Db-d]|[89A-Fa-f][0-9A-Fa-f])"
_CANONICAL = re.compile(rf"/v[12]/[a-z0-9_]+(?:/(?!\.+(?:/|$))(?:[\w.~+@:=,!*'()$-]|{_ESCAPE})+)*", re.ASCII)
_MONEY_ROOTS = re.compile(r"/v1/(?:payment_intents|checkout|refunds|charges)\b")
_PLAIN = re.compile(r"/v1/(?:checkout/[a-z_]+|(?!checkout/)[a-z_]+)(?:/\w+(?:/[a-z_]+(?:/\w+)?)?)?", re.ASCII)
_OTHER_HOSTS = re.compile(r"POST /v1/files|GET /v1/quotes/[^/]+/pdf|\w+ /oauth/.*|POST /v2/billing/meter_event_stream")

_NAMESPACE = re.compile(
    "apps|billing|billing_portal|checkout|climate|core|entitlements|financial_connections|forwarding|identity|issuing"
    "|money_management|radar|reporting|sigma|signals|tax|terminal|test_helpers|treasury"
)
_COLLECTION_VERBS = ("search", "upcoming", "create_preview", "preview")
_WORD = re.compile(r"[a-z_]{1,40}")

_GUARDED: dict[str, tuple[RouteKind, Scope | None]] = {
    "POST /v1/payment_intents": ("create_intent", "charges"),
    "POST /v1/payment_intents/{id}": ("change_intent", None),
    "POST /v1/payment_intents/{id}/confirm": ("change_intent", "charges"),
    "POST /v1/payment_intents/{id}/capture": ("change_intent", "charges"),
    "POST /v1/payment_intents/{id}/cancel": ("change_intent", None),
    "POST /v1/checkout/sessions": ("create_session", "charges"),
    "POST /v1/checkout/sessions/{id}": ("change_session", None),
    "POST /v1/checkout/sessions/{id}/expire": ("change_session", None),
    "POST /v1/refunds": ("create_refund", "refunds"),
    "POST /v1/charges/{id}/refunds": ("create_refund", "refunds"),
}
_UNGUARDED: dict[Scope, re.Pattern[str]] = {
    "refunds": re.compile(
        r"POST /v1/(charges/{id}/refund|credit_notes|application_fees/{id}/refunds?"
        r"|terminal/readers/{id}/refund_payment)"
    ),
    "charges": re.compile(
        r"POST /v1/(charges(/{id}/capture)?"
        r"|payment_intents/{id}/(increment_authorization|apply_customer_balance|verify_microdeposits)"
        r"|invoices/{id}/(pay|finalize|send)|payment_links"
        r"|(customers/{id}/)?(subscriptions|subscription_items|subscription_schedules)(/{id}(/resume|/migrate)?)?"
        r"|quotes/{id}/accept|terminal/readers/{id}/(process|confirm)_payment_intent"
        r"|topups|payouts|transfers|treasury/outbound_\w+)"
        r"|POST /v2/money_management/(outbound_payments|outbound_transfers|payout_intents(/{id}/confirm)?)"
    ),
}
_AREAS: dict[Area, re.Pattern[str]] = {
    "payouts": re.compile(r"/v1/(payouts|balance_settings|treasury/outbound_payments)\b|/v2/money_management/"),
    "transfers": re.compile(r"/v1/(transfers|treasury/outbound_transfers)\b"),
    "accounts": re.compile(r"/v1/(account|external_accounts|treasury/financial_accounts)|/v2/core/(account|vault)"),
    "webhook_endpoints": re.compile(r"/v1/webhook_endpoints\b"),
    "event_destinations": re.compile(r"/v2/core/event_destinations\b"),
}


def route_of(method: str, path: str) -> Route:
    """Refuses a path that Stripe might read as another than we do."""
    if _OTHER_HOSTS.fullmatch(f"{method} {path}"):
        message = (
            "Uploads, PDFs, OAuth and meter streams use Stripe's other hosts, which the guard does not stand in for. "
            "Make these calls with a client that has Stripe's own key and addresses."
        )
        raise GuardError(400, "other_host", message)
    is_canonical = _CANONICAL.fullmatch(path) and (not _MONEY_ROOTS.match(path) or _PLAIN.fullmatch(path))
    if method not in ("GET", "POST", "DELETE") or not is_canonical:
        message = "Only GET, POST and DELETE pass, on a plain /v1/ or /v2/ path. Check the library's base address."
        raise GuardError(404, "url_invalid", message)
    words, ids = _pattern(path.split("/")[2:])
    pattern = f"{method} {path[:3]}/{'/'.join(words)}"
    if method == "GET":
        return Route(pattern)
    if guarded := _GUARDED.get(pattern):
        return Route(pattern, *guarded, None, ids[0] if ids else "", words[-1] if words[-1] != "{id}" else "")
    moves = next((scope for scope, routes in _UNGUARDED.items() if routes.fullmatch(pattern)), None)
    return Route(pattern, "other", moves, next((area for area, paths in _AREAS.items() if paths.match(path)), None))


def _pattern(segments: list[str]) -> tuple[list[str], list[str]]:
    """After any namespaces, collections and ids take turns. So no id shows, even one that looks like a word."""
    words: list[str] = []
    ids: list[str] = []
    is_id_next = False
    for segment in segments[:8]:
        is_id = segment not in _COLLECTION_VERBS if is_id_next else not _WORD.fullmatch(segment)
        words.append("{id}" if is_id else segment)
        ids += [segment] if is_id else []
        is_id_next = not is_id and (bool(ids) or not _NAMESPACE.fullmatch(segment))
    return words, ids
