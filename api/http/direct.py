"""The one route that goes round FastAPI, which saves about a fifth of the API's CPU for a charge.

It is declared like any other, and passes the same checks in the same order.
"""

import inspect

from fastapi import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from api.http.guards import Call, GuardedRoute
from api.http.problems import answer_error
from ledger.domain.refusals import Refusal
from ledger.service.requests import validated


class DirectCommand:
    def __init__(self, app: ASGIApp, route: GuardedRoute) -> None:
        takes = inspect.signature(route.endpoint, eval_str=True).parameters
        if route.dependencies or takes.keys() != {"call", "body"}:
            raise TypeError(f"{route.path} takes more than `call` and `body`, which only FastAPI would supply")
        self._app = app
        self._route = route
        self._model = takes["body"].annotation
        self._handle = route.guarding(self._run)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != self._route.path or scope["method"] != "POST":
            await self._app(scope, receive, send)
            return
        scope["route"] = self._route
        call = Call(scope, receive)
        try:
            response = await self._handle(call)
        except Refusal as refusal:
            response = await answer_error(call, refusal)
        await response(scope, receive, send)

    async def _run(self, call: Call) -> Response:
        response: Response = await self._route.endpoint(call=call, body=validated(self._model, call.given))
        return response
