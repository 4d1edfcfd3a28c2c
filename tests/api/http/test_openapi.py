"""The OpenAPI document, as the programs that read it see it."""

import ast
import json
import re
import subprocess
from pathlib import Path

from api.http.problems import Problem
from tests.support.repository import DOCS, ROOT

FIRST_CHARGE = Path(__file__).with_name("first_charge.ts")
STORED_EVENTS = ROOT / "tests/ledger/domain/stored_events.jsonl"
ENVELOPE = {"position": 1, "version": 1, "idempotency_key": None} | dict.fromkeys(
    ("stream", "occurred_at", "recorded_at", "actor", "hash"), ""
)


def test_generated_types_take_a_first_charge_and_every_stored_event_and_refuse_a_misspelt_code(app, node):
    events = [json.loads(line) | ENVELOPE for line in STORED_EVENTS.read_text().splitlines()]
    Path("openapi.json").write_text(json.dumps(app.openapi()))
    Path("shop.ts").write_text(f"{FIRST_CHARGE.read_text()}\nconst stored: Event[] = {json.dumps(events, indent=1)};")
    Path("manual.mts").write_text(re.findall(r"(?s)```ts\n(.*?)```", (DOCS / "reference/openapi.md").read_text())[0])
    Path("misspelt.ts").write_text(FIRST_CHARGE.read_text().replace("reference_in_use", "reference_in_sue"))

    subprocess.run([node, "node_modules/.bin/openapi-typescript", "openapi.json", "-o", "onceledger.ts"], check=True)
    options = ("--noEmit", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "nodenext")
    tsc = subprocess.run(
        [node, "node_modules/.bin/tsc", *options, "shop.ts", "manual.mts", "misspelt.ts"], capture_output=True
    )

    said = tsc.stdout.decode()
    assert re.findall(r"(?m)^(\S+)\(\d+,\d+\): error (\w+)", said) == [("misspelt.ts", "TS2367")], said
    assert "reference_in_sue" in said


def test_every_member_of_a_refusal_is_in_the_schema():
    sources = (path.read_text() for name in ("api", "ledger", "projections") for path in (ROOT / name).rglob("*.py"))
    nodes = (node for source in sources if "Refusal(" in source for node in ast.walk(ast.parse(source)))
    refusals = (node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "Refusal")
    members = {keyword.arg for refusal in refusals for keyword in refusal.keywords} - {None}

    assert members == Problem.model_fields.keys() - {"type", "title", "status", "code", "detail"}


def test_the_document_is_built_only_when_asked_for_and_only_once(app):
    assert app.openapi_schema is None
    document = json.dumps(app.openapi())

    assert json.dumps(app.openapi()) == document
    assert (
        "By default, `true`."
        in app.openapi()["components"]["schemas"]["NewCharge"]["properties"]["capture"]["description"]
    )


async def test_the_reference_page_loads_everything_from_the_ledger_itself(door):
    page = (await door.get("/docs")).text
    files = re.findall(r'(?:src|href)="([^"]+)"', page)

    assert "//" not in page
    assert [(await door.get(path)).status_code for path in files] == [200] * 3
