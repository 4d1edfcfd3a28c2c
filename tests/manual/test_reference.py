"""The pages say what the product does."""

import asyncio
import os
import re
import shutil
from typing import get_args

import pytest

from api.http.problems import problem_document
from ledger.domain.refusals import Code, Refusal
from ledger.domain.values import ReviewKind
from ledger.providers.stripe.sandbox.cards import CARDS
from ledger.providers.stripe.sandbox.happenings import Happening
from ledger.service.views import EventView
from tests.manual import event_reference
from tests.support.client import ADMIN_KEY
from tests.support.repository import DOCS

CHECKOUT = (DOCS / "guides/checkout.md").read_text()


def names_in_first_column(text):
    return {name for cell in re.findall(r"^\| (`.*?) \|", text, re.MULTILINE) for name in re.findall(r"`(\w+)`", cell)}


def test_the_events_page_gives_every_field_of_the_envelope_and_of_each_event():
    def types_and_fields(text):
        return re.findall(r"^\| (.*?) \| (.*?) \|", text, re.MULTILINE)

    envelope, _, tables = event_reference.PAGE.read_text().partition(event_reference.FIRST_HEADING)

    assert names_in_first_column(envelope) == set(EventView.model_json_schema(mode="serialization")["properties"])
    assert types_and_fields(tables) == types_and_fields(event_reference.tables()), event_reference.__doc__


def test_the_reviews_page_explains_every_kind_of_review():
    assert names_in_first_column((DOCS / "guides/reviews.md").read_text()) == {"kind", *get_args(ReviewKind)}


def test_the_errors_page_gives_every_code_with_its_status():
    rows = re.findall(r"^\| `(\w+)` \| (\d+) \| \S", (DOCS / "reference/errors.md").read_text(), re.MULTILINE)
    problems = [problem_document(Refusal(code, "")) for code in Code]

    assert sorted(rows) == sorted((problem["code"], str(problem["status"])) for problem in problems)


def test_the_sandbox_page_lists_every_card_and_happening():
    listed = names_in_first_column((DOCS / "reference/sandbox.md").read_text())

    assert listed == {"pm_card_visa", *(f"pm_card_{card}" for card in CARDS), *get_args(Happening)}


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="the page's commands need curl and jq")
@pytest.mark.settings(stripe_api_key=None, stripe_api_base=None)
async def test_the_checkout_pages_commands_print_what_it_shows(ledger):
    script = "".join(re.findall(r"```sh\n(.*?)```", CHECKOUT, re.DOTALL))
    here = script.replace("localhost:8000", ledger.base_url.netloc.decode())
    environment = {"PATH": os.environ["PATH"], "KEY": ADMIN_KEY}
    shell = await asyncio.create_subprocess_exec("sh", "-ec", here, env=environment, stdout=asyncio.subprocess.PIPE)
    printed, _ = await shell.communicate()

    assert printed.decode().splitlines() == re.findall(r"^# (.*)", script, re.MULTILINE)
    (batched,) = (await ledger.read("/v1/charges", reference="sub-8-2027-01"))["data"]
    await ledger.settled(batched["id"])
    assert await ledger.balances() == {"provider:stripe": 2 * 4999, "sales": -2 * 4999}
