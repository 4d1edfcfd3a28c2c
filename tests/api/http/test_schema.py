"""Generated requests, valid and not, for every route in the OpenAPI document.

Set SCHEMA_EXAMPLES for a longer search.
"""

import asyncio
import os

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.support.client import ADMIN_KEY

EXAMPLES = int(os.environ.get("SCHEMA_EXAMPLES", 6))
CHECKS = (
    schemathesis.checks.not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
)


def probe(operation, base_url, known_ids):
    """Real ids stand in for every other generated one, or most routes would only ever say 404."""
    calls = []

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy() | operation.as_strategy(GenerationMode.NEGATIVE))
    def send(case):
        calls.append(case)
        if len(calls) % 2:
            case.path_parameters |= {name: known_ids[name] for name in case.path_parameters if name in known_ids}
        if "wait" in case.query:
            case.query["wait"] = 0
        headers = {"Authorization": f"Bearer {ADMIN_KEY}", "Idempotency-Key": f"{operation.label} {len(calls)}"}
        case.call_and_validate(base_url=base_url, headers=headers, checks=CHECKS)

    send()


async def test_no_request_brings_a_500_or_an_answer_that_the_document_does_not_describe(ledger):
    charge = await ledger.charge()
    refund = await ledger.refund(charge["id"], amount=100)
    known_ids = {"charge_id": charge["id"], "refund_id": refund["id"], "customer_id": charge["customer"]}
    schema = schemathesis.openapi.from_dict(await ledger.read("/openapi.json"))

    failures = {}
    for operation in (found.ok() for found in schema.get_all_operations()):
        try:
            await asyncio.to_thread(probe, operation, str(ledger.base_url), known_ids)
        except BaseExceptionGroup as failure:
            failures[operation.label] = failure.message

    assert not failures, "\n".join(failures.values())
