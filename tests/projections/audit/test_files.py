"""Exports and checkpoints, with no database."""

import io
import json
import re
import subprocess
import sys
from datetime import timedelta

import pytest

from benchmarks import shop_year
from ledger.domain.events.charges import ChargeRequested
from ledger.domain.ids import charge_id
from ledger.domain.refusals import Refusal
from ledger.domain.values import Terms
from projections.audit import export
from projections.audit.checkpoints import read_checkpoints
from projections.audit.faults import Fault
from projections.audit.replay import Cut, balances_in_file
from projections.audit.verify import verify_file
from tests.projections.audit.logs import NOON, OPENED, as_file, checkpoint_at, log_of, rechained
from tests.support.repository import DOCS

PAGE = DOCS / "reference/log-format.md"
AWKWARD = 'a "quoted"\\ line\nbreak\u2028, \x7f, é and 🧾'


@pytest.fixture(scope="module")
def log():
    terms = Terms(amount=1, currency="ZAR", description=AWKWARD)
    awkward = ChargeRequested(
        charge_id=charge_id(shop_year.LEDGER_ID, AWKWARD, 1), reference=AWKWARD, attempt=1, terms=terms
    )
    year = ((entry.stream, entry.event) for entry in shop_year.entries(30, NOON))
    return log_of(OPENED, *year, (f"payment:{AWKWARD}", awkward, "clé"))


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(export, "BATCH", 16)


def changed(log, position, **fields):
    return [event._replace(**fields) if event.position == position else event for event in log]


def renumbered(events):
    return [event._replace(position=position) for position, event in enumerate(events, 1)]


def swapped(log, position):
    return [*log[: position - 1], log[position], log[position - 1], *log[position + 1 :]]


async def fault_in(events, checkpoints=(), **options):
    fault = (await verify_file(as_file(events), checkpoints, **options)).fault
    return fault and (fault.check, fault.position)


async def test_a_clean_export_verifies_against_every_checkpoint(log):
    result = await verify_file(as_file(log), [checkpoint_at(event) for event in log])

    assert (result.ok, result.position, result.hash) == (True, len(log), log[-1].hash.hex())
    assert result.passed == ["chain", "checkpoints", "rules"]
    assert result.totals


@pytest.mark.parametrize(
    "edit",
    [
        {"stream": "payment:other"},
        {"version": 9},
        {"type": "ChargeFailed"},
        {"schema": 2},
        {"occurred_at": NOON + timedelta(microseconds=1)},
        {"recorded_at": NOON + timedelta(microseconds=1)},
        {"actor": "agent-2"},
        {"idempotency_key": "other"},
        {"data": "{}"},
        {"hash": bytes(32)},
    ],
    ids=lambda edit: next(iter(edit)),
)
async def test_an_edit_to_any_field_is_caught_at_its_position(log, edit):
    assert await fault_in(changed(log, 40, **edit)) == ("chain", 40)
    assert await fault_in(changed(log, 40, **edit), chain_only=True) == ("chain", 40)


@pytest.mark.parametrize("position", [1, 16, 17, 40])
async def test_a_removed_repeated_or_reordered_event_is_caught_even_if_renumbered(log, position):
    removed = log[: position - 1] + log[position:]
    repeated = log[:position] + log[position - 1 :]

    for forge in (list, renumbered):
        assert await fault_in(forge(removed)) == ("chain", position)
        assert await fault_in(forge(swapped(log, position))) == ("chain", position)
        assert await fault_in(forge(repeated)) == ("chain", position + 1)


async def test_only_a_checkpoint_exposes_a_recomputed_chain_and_two_narrow_it_down(log):
    forged = rechained(changed(log, 40, actor="agent-2"))
    kept = [checkpoint_at(log[position - 1]) for position in (80, 30, 50)]

    assert await fault_in(forged) is None
    fault = (await verify_file(as_file(forged), kept)).fault
    assert (fault.check, fault.position) == ("checkpoints", 50)
    assert "from position 31 to here" in fault.detail


async def test_a_forger_s_own_checkpoint_does_not_outvote_the_true_one(log):
    forged = rechained(changed(log, 40, actor="agent-2"))

    assert await fault_in(forged, [checkpoint_at(log[-1]), checkpoint_at(forged[-1])]) == ("checkpoints", len(log))


async def test_only_a_checkpoint_exposes_a_cut_tail(log):
    assert await fault_in(log[:-1]) is None
    assert await fault_in(log[:-1], [checkpoint_at(log[-1])]) == ("checkpoints", len(log))


async def test_a_backdated_event_is_caught_in_a_recomputed_chain(log):
    assert await fault_in(rechained(changed(log, 40, recorded_at=NOON - timedelta(days=1)))) == ("chain", 40)


async def test_the_earliest_of_several_faults_is_named(log):
    forged = changed(rechained(changed(changed(log, 35, data="{}"), 37, version=9)), 39, actor="agent-2")

    assert await fault_in(forged) == ("rules", 35)


async def test_an_event_of_a_later_release_stops_the_rules_and_not_the_chain(log):
    later = rechained(changed(log, 40, schema=99))

    assert "Upgrade" in (await verify_file(as_file(later))).fault.detail
    assert await fault_in(later, chain_only=True) is None


async def test_a_forged_file_is_replayed_only_up_to_its_fault(log):
    forged = changed(log, 40, actor="agent-2")

    assert (await balances_in_file(as_file(forged), Cut(at_position=39))).position == 39
    with pytest.raises(Fault, match="Position 40"):
        await balances_in_file(as_file(forged), Cut(at_position=40))


async def test_an_export_saved_by_other_programs_still_verifies(log):
    lines = (json.dumps(json.loads(line), sort_keys=True) for line in as_file(log))
    saved = "\ufeff" + "\r\n\r\n".join(lines)

    assert (await verify_file(io.BytesIO(saved.encode()), [checkpoint_at(log[-1])])).ok


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda line: line[:-30], "Invalid JSON"),
        (lambda line: line.replace(b'"actor"', b'"note":"approved","actor"'), "note"),
        (lambda line: line.replace(b'"position":20', b'"position":"20"'), "position"),
        (lambda line: line.replace(b'"recorded_at":"2026', b'"recorded_at":"0001'), "recorded_at"),
    ],
)
async def test_a_damaged_line_is_a_fault_at_its_position(log, damage, cause):
    lines = list(as_file(log))
    lines[19] = damage(lines[19]) + b"\n"
    fault = (await verify_file(io.BytesIO(b"".join(lines)))).fault

    assert fault.position == 20
    assert cause in fault.detail


@pytest.mark.parametrize("content", [b"", b"\n\n", b"id,Amount\nch_1,19.99\n", b"\x1f\x8b\x08\x00", b'{"data": []}'])
async def test_a_file_that_is_no_export_is_refused_rather_than_passed(content):
    with pytest.raises(Refusal, match="onceledger export"):
        await verify_file(io.BytesIO(content))


def test_checkpoints_may_be_appended_in_any_layout(log, tmp_path):
    first, second = checkpoint_at(log[3]), checkpoint_at(log[9])
    path = tmp_path / "kept"
    path.write_text(f"\ufeff{first.model_dump_json()}{second.model_dump_json(indent=2)}\r\n\r\n", "utf-8")

    assert read_checkpoints(path) == [first, second]
    path.write_text(json.dumps([first.model_dump(), second.model_dump()]))
    assert read_checkpoints(path) == [first, second]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "empty"),
        (b'{"position": 3}', "hash"),
        (b'{"position": 0, "hash": "%s"}' % (b"a" * 64), "position"),
        (b'{"position": 3, "hash": "%s"}\n{"posi' % (b"a" * 64), "line 2"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b"[" * 100_000, "recursion"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_checkpoint_is_refused_rather_than_ignored(tmp_path, content, cause):
    (path := tmp_path / "kept").write_bytes(content)

    with pytest.raises(Refusal, match=cause):
        read_checkpoints(path)


def test_the_documented_script_needs_only_python_and_catches_each_forgery(log, tmp_path):
    (script,) = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)

    def check(events):
        (path := tmp_path / "log.jsonl").write_bytes(as_file(events).read())
        command = [sys.executable, "-I", "-S", "-c", script, path, log[-1].hash.hex()]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, (done.stdout + done.stderr).strip()

    edited = changed(log, 40, actor="agent-2")
    assert check(log) == (0, f"Verified {len(log)} events. The last hash is {log[-1].hash.hex()}.")
    assert check(edited) == (1, "Position 40 does not match its hash.")
    assert check(swapped(log, 40)) == (1, "Position 40 is missing or out of order.")
    assert check(rechained(edited)) == check(log[:-1]) == (1, "The log does not hold the checkpoint.")
