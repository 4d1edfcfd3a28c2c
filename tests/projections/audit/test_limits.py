"""Whatever a log export or a checkpoint file holds, it gets a verdict or a refusal in one line."""

import asyncio
import io
import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks import shop_year
from ledger.domain.events.cleanups import CleanupItem, CleanupItemsListed, LeftOut, NamedCharge
from ledger.domain.refusals import Refusal
from ledger.domain.values import Failure
from projections.audit.checkpoints import read_checkpoints
from projections.audit.export import MAX_LINE_BYTES, to_line
from projections.audit.verify import verify_file
from tests.projections.audit.logs import NOON, OPENED, as_file, checkpoint_at, log_of, rechained
from tests.support.fuzzing import damaged

FUZZ = settings(derandomize=True, max_examples=100, deadline=None, suppress_health_check=list(HealthCheck))
LOG = log_of(OPENED, *((entry.stream, entry.event) for entry in shop_year.entries(3, NOON)))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def verdict(file):
    """None for a refusal."""
    try:
        found = asyncio.run(verify_file(file))
        said = found.fault.detail if found.fault else "sound"
    except Refusal as refusal:
        found, said = None, refusal.detail
    assert said.splitlines() == [said] and len(said) < 1000
    return found


def test_a_line_past_the_limit_is_a_fault_and_the_rest_of_it_is_not_read():
    file = io.BytesIO(to_line(LOG[0]) + b"[" + b"0," * 5 * MAX_LINE_BYTES + b"0]\n")

    assert verdict(file).fault.detail == "Line 2 is not an exported event (it is over 1 MiB)."
    assert file.tell() < 2 * MAX_LINE_BYTES


def test_the_largest_event_that_the_ledger_writes_fits_a_line():
    name, some_id = "\U0001f9fe" * 255, "x" * 255
    ids = {"id": "x" * 40, "provider_payment_id": some_id, "provider_charge_id": some_id, "payer": "x" * 40}
    named = NamedCharge(stream=name, reference=name, created_at=NOON, customer=name, last4="4242", **ids)
    item = CleanupItem(duplicate=named, kept=named, amount=1, currency="ZAR", confidence="certain", customer=name)
    left_out = LeftOut(charge="x" * 40, reference=name, reason=Failure(code="excluded", message="x" * 200))

    (event,) = log_of(("cleanup:1", CleanupItemsListed(items=(item,) * 100, left_out=(left_out,) * 100)))

    assert len(to_line(event)) <= MAX_LINE_BYTES


@FUZZ
@given(damaged(as_file(LOG).getvalue()))
def test_a_damaged_export_is_sound_only_if_it_holds_the_same_events(content):
    found = verdict(io.BytesIO(content))
    assert not (found and found.ok) or found.hash == LOG[-1].hash.hex()


@FUZZ
@given(st.data(), st.integers(0, len(LOG) - 1), JSON)
def test_any_value_in_an_event_with_a_good_hash_gets_a_verdict(data, place, value):
    fields = json.loads(LOG[place].data)
    fields[data.draw(st.sampled_from([*fields, "new\nfield"]))] = value
    verdict(as_file(rechained([*LOG[:place], LOG[place]._replace(data=json.dumps(fields)), *LOG[place + 1 :]])))


@FUZZ
@given(damaged(checkpoint_at(LOG[0]).model_dump_json().encode() * 2))
def test_a_damaged_checkpoint_file_is_read_or_refused_in_one_line(tmp_path, content):
    (path := tmp_path / "checkpoints").write_bytes(content)
    try:
        assert all(len(checkpoint.hash) == 64 for checkpoint in read_checkpoints(path))
    except Refusal as refusal:
        assert refusal.detail.splitlines() == [refusal.detail]
