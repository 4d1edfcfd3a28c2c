"""One call of a client's method: its requests, their retries and its deadline.

Nothing here does I/O. The logic is written once, as generators that yield a request to send or seconds to sleep, and
the two clients only carry those out.
"""

import json
import random
import time
import uuid
from collections.abc import Generator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, TypeAdapter, ValidationError

from onceledger._errors import NoAnswer, Refused

Result = TypeVar("Result")
Answer = TypeVar("Answer", bound=BaseModel)

_ANSWER_SECONDS = 10
_LONGEST_WAIT_SECONDS = 20  # under the ledger's limit, and under the time after which proxies give up
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 2
_FIELDS = TypeAdapter(dict[str, Any])


class Request(NamedTuple):
    method: str
    url: str
    options: dict[str, Any]


Reply = httpx.Response | httpx.RequestError | None
Steps = Generator[Request | float, Reply, Result]


def segment(name: str) -> str:
    """A name as one part of a path. Dots are escaped too, or `..` would lead to another route."""
    return quote(name, safe="").replace(".", "%2E")


class Call:
    def __init__(self, timeout_seconds: float) -> None:
        self._deadline = time.monotonic() + timeout_seconds

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def get(self, kind: type[Answer], path: str, **options: Mapping[str, Any]) -> Steps[Answer]:
        """`options` are httpx's `params` and `headers`."""
        as_text = _FIELDS.dump_python(options, mode="json")
        return self._ask(kind, Request("GET", path, as_text | {"timeout": _ANSWER_SECONDS}))

    def wait(self, kind: type[Answer], path: str) -> Steps[Answer]:
        """A read that the ledger holds while its subject is pending."""
        seconds = round(min(self.seconds_left, _LONGEST_WAIT_SECONDS), 3)
        options = {"params": {"wait": seconds}, "timeout": seconds + _ANSWER_SECONDS}
        return self._ask(kind, Request("GET", path, options))

    def post(self, kind: type[Answer], path: str, body: dict[str, Any], key: str | None = None) -> Steps[Answer]:
        """Every try carries the same key and bytes, so the ledger acts on one of them at most."""
        headers = {"Idempotency-Key": key or str(uuid.uuid4()), "Content-Type": "application/json"}
        options = {"content": _FIELDS.dump_json(body), "headers": headers, "timeout": _ANSWER_SECONDS}
        return self._ask(kind, Request("POST", path, options))

    def _ask(self, kind: type[Answer], request: Request) -> Steps[Answer]:
        pause, in_doubt = _FIRST_PAUSE_SECONDS, False
        while True:
            reply = yield request
            if isinstance(reply, httpx.Response) and not _is_temporary(reply):
                return _read(kind, reply, in_doubt)
            if not self.seconds_left:
                raise NoAnswer(f"The ledger did not answer in time ({_describe(reply)}). Make the same call again.")
            in_doubt = request.method == "POST"
            yield min(pause * random.uniform(0.5, 1), self.seconds_left)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _is_temporary(response: httpx.Response) -> bool:
    if response.status_code == 409:
        return _problem(response).get("code") == "catching_up"
    return response.is_server_error or response.status_code in (408, 429)


def _read(kind: type[Answer], response: httpx.Response, in_doubt: bool) -> Answer:
    if response.is_success:
        with suppress(ValidationError):
            return kind.model_validate_json(response.content)
    elif problem := _problem(response):
        # The ledger checks the API key before it looks for the answer to an earlier try.
        if in_doubt and response.status_code in (401, 403):
            raise NoAnswer(f"One try got no answer, and the next was refused ({_describe(response)}).")
        raise Refused(problem)
    raise NoAnswer(f"The answer ({_describe(response)}) is not one that this client knows. Check the ledger's URL.")


def _problem(response: httpx.Response) -> dict[str, Any]:
    """Empty unless the ledger itself refused. A proxy's error says nothing of what the ledger did."""
    with suppress(ValueError):
        match problem := json.loads(response.content):
            case {"type": str(kind), "code": str(), "detail": str()} if kind.startswith("urn:onceledger:"):
                return dict(problem)
    return {}


def _describe(reply: Reply) -> str:
    if isinstance(reply, httpx.Response):
        return f"HTTP {reply.status_code} {_problem(reply).get('code', reply.reason_phrase)}"
    return repr(reply)
