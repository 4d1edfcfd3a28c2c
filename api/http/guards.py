"""How routes are declared, and what happens before each: the key, the role, the Idempotency-Key, the body."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.convertors import PathConvertor, register_url_convertor

from api.http import capacity
from api.http.bodies import MAX_BODY_BYTES, read_body
from api.http.problems import documented
from api.http.query_strings import QueryNames
from api.wiring import Services
from ledger.access.rules import ApiKey, Permission
from ledger.domain.refusals import Code, Refusal, invalid
from ledger.service.requests import refuse_card_data
from ledger.service.runner import Answer, Caller
from projections.engine.reader import Report

Endpoint = TypeVar("Endpoint", bound=Callable[..., Awaitable[Any]])
Command = Callable[..., Awaitable[Answer]]
RouteHandler = Callable[[Request], Coroutine[Any, Any, Response]]


_KEY_HEADER = {
    "name": "Idempotency-Key",
    "in": "header",
    "required": True,
    "description": "One for each press of the button. The same key and request always get the first answer.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
    "example": "order-1001-press-1",
}


class _AnyText(PathConvertor):
    """For a name of the shop's own. Starlette's `path` stops at a line break."""

    regex = "(?s:.*)"


register_url_convertor("text", _AnyText())


class Call(Request):
    """A request that has been let in. FastAPI hands it to any endpoint or dependency that asks for one."""

    key: ApiKey
    idempotency_key: str | None = None
    sent: bytes = b""
    given: object = None

    @property
    def services(self) -> Services:
        return services_of(self)

    @property
    def caller(self) -> Caller:
        if self.idempotency_key is None:
            return Caller(self.key.name)
        return Caller.with_key(self.key.name, self.idempotency_key, self.scope["path"], self.given)

    async def body(self) -> bytes:
        return self.sent

    async def json(self) -> object:
        return self.given


CallHandler = Callable[[Call], Coroutine[Any, Any, Response]]


@dataclass(frozen=True, slots=True)
class _Rules:
    permission: Permission
    needs_key: bool = False
    max_bytes: int = MAX_BODY_BYTES
    places: int = 1


_RULES: dict[Callable[..., Any], _Rules] = {}


class GuardedRoute(APIRoute):
    """What cannot be a dependency: FastAPI reads and parses a body of any size before it runs the first of those."""

    def get_route_handler(self) -> RouteHandler:
        guarded = self.guarding(super().get_route_handler())

        async def as_json(request: Request) -> Response:
            """Every body is JSON, even one that `curl -d` calls a form."""
            request.scope["headers"] = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
            return await guarded(Call(request.scope, request.receive))

        return as_json

    def guarding(self, handle: CallHandler) -> CallHandler:
        rules, names = _RULES[self.endpoint], QueryNames(self)
        # `{}` can mean the whole amount or every pause, so a body that was lost on the way must not stand for it.
        fields = getattr(self.body_field and self.body_field.field_info.annotation, "model_fields", {})
        if_missing = b"" if fields.keys() - {"reason"} else b"{}"

        async def guarded(call: Call) -> Response:
            call.key = await _authorise(call, rules.permission)
            names.check(call)
            if call.method != "POST":
                return await handle(call)
            if rules.needs_key:
                call.idempotency_key = _idempotency_key(call)
            call.sent = await read_body(call, rules.max_bytes) or if_missing
            # Only now, so that a client who is slow to send takes nobody's place.
            with capacity.COMMANDS.taken(rules.places):
                call.given = _json(call.sent)
                refuse_card_data(call.given)
                return await handle(call)

        return guarded


class Routes:
    """A module's routes. Each names the permission that it needs, so none can forget to."""

    def __init__(self, tag: str) -> None:
        self.router = APIRouter(tags=[tag], route_class=GuardedRoute, strict_content_type=False)

    def query(
        self, path: str, permission: Permission, refusals: Sequence[Code] = (), **options: Any
    ) -> Callable[[Endpoint], Endpoint]:
        """The endpoint takes `call` and FastAPI's usual parameters, and returns a view."""
        responses = _responses(path, refusals) | options.pop("responses", {})
        declare: Callable[[Any], object] = self._declare(
            "GET", path, _Rules(permission), responses=responses, **options
        )

        def declare_dated(endpoint: Endpoint) -> Endpoint:
            declare(_dating(endpoint))
            return endpoint

        return declare_dated

    def command(
        self,
        path: str,
        permission: Permission,
        view: type[BaseModel],
        answers: dict[int, str],
        refusals: Sequence[Code] = (),
        needs_key: bool = True,
        max_bytes: int = MAX_BODY_BYTES,
        places: int = 1,
    ) -> Callable[[Command], object]:
        """The endpoint takes `call` and FastAPI's usual parameters, and returns an `Answer`, which is sent as it is."""
        about_keys = (Code.IDEMPOTENCY_KEY_REQUIRED, Code.IDEMPOTENCY_KEY_REUSED) if needs_key else ()
        about_body = (Code.CARD_NUMBER_REFUSED, Code.REQUEST_TIMEOUT, Code.BODY_TOO_LARGE)
        responses = _responses(path, (*refusals, *about_keys, *about_body))
        responses |= {status: {"model": view, "description": meaning} for status, meaning in answers.items()}
        rules = _Rules(permission, needs_key, max_bytes, places)
        declare: Callable[[Any], object] = self._declare(
            "POST", path, rules, response_model=view, status_code=next(iter(answers)), responses=responses
        )
        return lambda endpoint: declare(_responding(endpoint))

    def named(self, name: str) -> GuardedRoute:
        return next(route for route in self.router.routes if isinstance(route, GuardedRoute) and route.name == name)

    def _declare(self, method: str, path: str, rules: _Rules, **options: Any) -> Callable[[Endpoint], Endpoint]:
        def declare(endpoint: Endpoint) -> Endpoint:
            _RULES[endpoint] = rules
            self.router.add_api_route(
                path,
                endpoint,
                methods=[method],
                operation_id=endpoint.__name__,
                description=f"{inspect.getdoc(endpoint) or ''}\n\nRoles: {', '.join(rules.permission.roles)}.".strip(),
                openapi_extra={"security": [{"apiKey": []}]}
                | ({"parameters": [_KEY_HEADER]} if rules.needs_key else {}),
                **options,
            )
            return endpoint

        return declare


def _dating(query: Callable[..., Awaitable[object]]) -> Callable[..., Awaitable[object]]:
    @wraps(query)
    async def endpoint(**arguments: Any) -> object:
        answer = await query(**arguments)
        return await arguments["call"].services.reader.dated(answer) if isinstance(answer, Report) else answer

    return endpoint


def _responding(command: Command) -> Callable[..., Awaitable[Response]]:
    @wraps(command)
    async def endpoint(**arguments: Any) -> Response:
        answer = await command(**arguments)
        headers = {"Location": answer.location} if answer.location else {}
        if answer.replayed:
            headers["Idempotent-Replayed"] = "true"
        return Response(answer.body, answer.status, headers, "application/json")

    return endpoint


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


def require(key: ApiKey, permission: Permission) -> None:
    if not key.may(permission):
        detail = f"The {key.role} role may not {permission.description}. Use a key for: {', '.join(permission.roles)}."
        raise Refusal(Code.FORBIDDEN, detail)


def checked_key(field: str, key: str) -> str:
    if not 1 <= len(key) <= 255 or not key.isprintable():
        raise invalid(field, "must be 1 to 255 printable characters")
    return key


def _responses(path: str, refusals: Sequence[Code]) -> dict[int | str, dict[str, Any]]:
    always = (
        Code.INVALID_REQUEST,
        Code.UNAUTHENTICATED,
        Code.FORBIDDEN,
        Code.DATABASE_UNAVAILABLE,
        Code.OVERLOADED,
    )
    return documented(*always, *((Code.NOT_FOUND,) if "{" in path else ()), *refusals)


async def _authorise(request: Request, permission: Permission) -> ApiKey:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    key = await services_of(request).keys.authenticate(secret.strip()) if scheme.lower() == "bearer" else None
    if key is None:
        raise Refusal(Code.UNAUTHENTICATED, "Send `Authorization: Bearer KEY`. `onceledger keys create` makes a key.")
    require(key, permission)
    request.scope["actor"] = key.name
    return key


def _idempotency_key(request: Request) -> str:
    key = request.headers.get("idempotency-key", "").strip()
    if len(key) >= 2 and key[0] == key[-1] == '"':
        key = key[1:-1]
    if not key:
        message = "is required. Make one for each press of the button, and send it again with each retry"
        raise invalid("Idempotency-Key", message, Code.IDEMPOTENCY_KEY_REQUIRED)
    return checked_key("Idempotency-Key", key)


def _json(body: bytes) -> object:
    if not body:
        raise invalid("body", "is missing. Send a JSON object, or {} to leave every field out")
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise invalid("body", f"is not valid JSON in UTF-8: {error.msg}, at character {error.pos}") from None
