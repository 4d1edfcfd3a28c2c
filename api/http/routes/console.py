"""The way into the console, which is loaded on its first visit: many instances never have one."""

from fastapi import APIRouter
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

router = APIRouter()


class _Console:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from api.console.app import console

        await console(scope, receive, send)


for path in ("/", "/console", "/console/{page:path}"):
    router.routes.append(Route(path, _Console(), include_in_schema=False))
