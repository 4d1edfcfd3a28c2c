"""The OpenAPI document, made to suit the programs that generate clients from it."""

from typing import Any

import orjson
from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from api.http.problems import Problem
from ledger.domain.events.base import EVENT_CLASSES

Schema = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_WEBHOOK_HEADERS = {
    "webhook-id": "The event's `hash`. It is the same on every try.",
    "webhook-timestamp": "When this try was sent, in seconds since 1970.",
    "webhook-signature": "Check it with a Standard Webhooks library, before you parse the body.",
}


def document_of(app: FastAPI) -> Schema:
    """Built when it is first asked for, as that takes half a second."""
    if app.openapi_schema is not None:
        return app.openapi_schema
    document = FastAPI.openapi(app)
    schemas = document["components"]["schemas"]
    schemas |= _undeclared_schemas(schemas)
    _type_event_data(schemas["EventView"])
    _add_webhook(document)
    for schema in schemas.values():
        _keep_defaults_optional(schema)
    _drop_validation_errors(document)
    document["components"]["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
    return document


def _undeclared_schemas(declared: Schema) -> Schema:
    """Those that no route's signature names: problems, and each event's data."""
    models: list[type[BaseModel]] = [Problem, *EVENT_CLASSES.values()]
    references, found = models_json_schema([(each, "validation") for each in models], ref_template=_SCHEMAS + "{model}")
    schemas = found["$defs"]
    for (name, _), event in EVENT_CLASSES.items():
        schemas[f"Event.{name}"] = schemas.pop(references[event, "validation"]["$ref"].removeprefix(_SCHEMAS))
    for schema in schemas.values():
        schema.pop("additionalProperties", None)  # a later release may add a field
    return {name: schema for name, schema in schemas.items() if name not in declared}


def _type_event_data(event_view: Schema) -> None:
    event_view["properties"]["data"] = {"description": "Its fields depend on `type`."}
    event_view["oneOf"] = [
        {
            "title": f"{name}Event",
            "type": "object",
            "properties": {"type": {"type": "string", "const": name}, "data": {"$ref": f"{_SCHEMAS}Event.{name}"}},
            "required": ["type", "data"],
        }
        for name in sorted({name for name, _ in EVENT_CLASSES})
    ]


def _add_webhook(document: Schema) -> None:
    timestamp = {"type": "string", "format": "date-time", "description": "The same as `occurred_at`."}
    document["components"]["schemas"]["WebhookMessage"] = {
        "title": "WebhookMessage",
        "allOf": [
            {"$ref": f"{_SCHEMAS}EventView"},
            {"type": "object", "properties": {"timestamp": timestamp}, "required": ["timestamp"]},
        ],
    }
    body = {"application/json": {"schema": {"$ref": f"{_SCHEMAS}WebhookMessage"}}}
    post = {
        "operationId": "receive_event",
        "summary": "Receive Event",
        "description": "What your endpoint is sent. An event may come twice, or out of order.",
        "parameters": [
            {"name": name, "in": "header", "required": True, "description": meaning, "schema": {"type": "string"}}
            for name, meaning in _WEBHOOK_HEADERS.items()
        ],
        "requestBody": {"required": True, "content": body},
        "responses": {"2XX": {"description": "You have taken the event."}},
    }
    document["webhooks"] = {"event": {"post": post}}


def _keep_defaults_optional(schema: Schema) -> None:
    """Generators take a field with a `default` to be always there, so the default is given in words."""
    for name, field in schema.get("properties", {}).items():
        if name not in schema.get("required", ()) and (default := field.pop("default", None)) is not None:
            told = f"{field.get('description', '')} By default, `{orjson.dumps(default).decode()}`."
            field["description"] = told.lstrip()


def _drop_validation_errors(document: Schema) -> None:
    """FastAPI promises 422 for an invalid request. Here that is 400, and 422 means only a reused key."""
    for name in ("HTTPValidationError", "ValidationError"):
        document["components"]["schemas"].pop(name, None)
    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        if "application/json" in operation["responses"].get("422", {}).get("content", {}):
            del operation["responses"]["422"]
