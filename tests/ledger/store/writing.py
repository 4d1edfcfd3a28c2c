"""Short ways to say what is appended."""

from datetime import UTC, datetime

from ledger.domain.events.charges import CancelRequested
from ledger.store.chain import FIRST_PREVIOUS_HASH, link
from ledger.store.records import Append, StoredAnswer, Write

NOW = datetime(2026, 12, 18, 16, 40, 0, 123456, UTC)


def event(text="because"):
    return CancelRequested(charge_id="chg_1", reason=text)


def write(stream, expected_version=0, count=1, lane=None, ids=(), takes_ids_from=None):
    return Write(stream, expected_version, [event()] * count, lane, ids, takes_ids_from)


def append(*writes, key=None, body="{}"):
    return Append(writes, "agent-1", NOW, key and StoredAnswer(key, b"\x00\xff", 202, "/v1/charges/chg_1", body))


def assert_sound(log):
    """Positions and each stream's versions have no gaps, time never runs backwards, and every hash is right."""
    assert [recorded.position for recorded in log] == list(range(1, len(log) + 1))
    assert [recorded.recorded_at for recorded in log] == sorted(recorded.recorded_at for recorded in log)
    previous, versions = FIRST_PREVIOUS_HASH, {}
    for recorded in log:
        assert recorded.hash == link(previous, recorded)
        assert recorded.version == versions.get(recorded.stream, 0) + 1
        previous, versions[recorded.stream] = recorded.hash, recorded.version
