"""The stylesheet, the script and the icon."""

from hashlib import sha256
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from api.console.sessions import HOME


class Asset:
    def __init__(self, name: str, media_type: str) -> None:
        self._content = (Path(__file__).parent / "static" / name).read_bytes()
        self._media_type = media_type
        self._version = sha256(self._content).hexdigest()[:12]
        self.path = f"{HOME}/static/{name}"
        self.url = f"{self.path}?v={self._version}"

    async def serve(self, request: Request) -> Response:
        # During a rolling deploy, an old instance can be asked for the new file, and its answer must not be kept.
        ours = request.query_params.get("v") == self._version
        headers = {"Cache-Control": "max-age=31536000, immutable"} if ours else {}
        return Response(self._content, headers=headers, media_type=self._media_type)


ASSETS = {
    "style": Asset("console.css", "text/css"),
    "script": Asset("console.js", "text/javascript"),
    "icon": Asset("icon.svg", "image/svg+xml"),
}
