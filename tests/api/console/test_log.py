import re
from datetime import UTC, datetime, timedelta

from ledger.domain.observe.export_rows import ExportedCharge
from ledger.payments.importing import import_charges
from projections.charges.volume import read_volume
from projections.event_index.browsing import EventKind, latest_events, read_kinds
from projections.event_index.index import BLOCK

NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)


async def test_the_rollups_agree_with_the_log_across_blocks_and_periods(ledger, visitor):
    for part, actor in enumerate(("engineer-1", "engineer-2", "engineer-1")):
        rows = [
            ExportedCharge(f"ch_{n}", NOON + timedelta(minutes=n), 1000, "USD", refunded=0 if n % 100 else 300)
            for n in range(part * 300, part * 300 + 300)
        ]
        await import_charges(ledger.services.log, actor, rows)
    newest_first = (await ledger.services.store.read_log(0, 10_000))[::-1]
    head = newest_first[0].position

    async with ledger.services.reader.snapshot() as snapshot:
        kinds = await read_kinds(snapshot)
        assert set(kinds) == {(event.type, event.actor) for event in newest_first}
        rare = [kind for kind in kinds if kind.type == "RefundedTotalImported"]
        for wanted in (None, [], rare, rare[:1], [EventKind("ChargeImported", "engineer-1")]):
            for after, through, limit in (
                (0, head, 5),
                (0, 2 * BLOCK, 1),
                (BLOCK - 1, 3 * BLOCK - 1, 200),
                (0, 700, 200),
            ):
                matching = (e for e in newest_first if wanted is None or (e.type, e.actor) in wanted)
                expected = [event for event in matching if after < event.position <= through][:limit]
                assert await latest_events(snapshot, wanted, after, through, limit) == expected
        volume = await read_volume(snapshot, [NOON + timedelta(minutes=minutes) for minutes in (15, 105, 135)])
    assert sorted(volume) == [(0, "USD", 90, 90, 0, 0, 90_000, 300), (1, "USD", 30, 30, 0, 0, 30_000, 0)]

    auditor = await visitor("auditor-1", "auditor")
    pages = [await auditor.open("/console/log", actor="engineer-2")]
    while older := [given["href"] for _, given in pages[-1].elements if given.get("rel") == "next"]:
        pages.append(await auditor.open(older[0]))
    shown = [int(position) for page in pages for position in re.findall(r'"position": (\d+)', page.text)]
    assert shown == [event.position for event in newest_first if event.actor == "engineer-2"]
