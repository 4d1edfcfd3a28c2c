import random

import pytest
from sqlalchemy import select

from api.settings import Settings
from api.wiring import open_services
from ledger.payments.importing import import_charges
from projections.duplicates.candidates import candidates_around
from projections.duplicates.files import report_on
from projections.duplicates.purchases import people, purchases
from projections.duplicates.report import live_groups
from projections.duplicates.rules import DuplicateFilter, find_groups
from projections.engine.rebuild import rebuild
from tests.support.exports import row, tag_of


def tangled_rows(draw, count, ledger_id):
    """In no order of time, with few enough names, amounts and orders that they keep meeting."""
    for number in range(count):
        ours, theirs = f"c-{draw.randrange(14)}", f"cus_{draw.randrange(14)}"
        ours, theirs = draw.choices([(ours, None), (None, theirs), (ours, theirs), (None, None)], (6, 6, 1, 2))[0]
        reference = (
            draw.choice([f"order-{draw.randrange(count // 2)}"] * 9 + ["0", "sale"])
            if ours or draw.random() < 0.3
            else None
        )
        amount = draw.choice([100, 200])
        yield row(
            f"{number:03}",
            draw.randrange(1, 40_000, 100) + draw.choice([0, 0, 0, 0, 100_000, 600_000]),
            amount,
            draw.choices(["ZAR", "USD"], (6, 1))[0],
            refunded=draw.choices([0, 50, amount], (8, 1, 1))[0],
            reference=reference,
            provider_customer=theirs,
            email=draw.choice([None, None, "a@example.com", "A@example.com", "b@example.com", "c@example.com"]),
            fingerprint=draw.choice([None, None, "f", "g"]),
            invoice=draw.choice([None, None, None, "in_1", "in_2"]),
            tag=ours and tag_of(ledger_id, reference, ours),
            payment_id=f"pi_{number}",
        )


def facts(groups):
    return sorted((g.confidence, g.reasons, g.against, g.excess, [c.provider_id for c in g.members]) for g in groups)


async def test_the_marked_charges_give_what_the_rules_give_on_all_however_the_log_is_batched(settings):
    draw = random.Random(1)

    async def tables():
        return [set(await services.database.run(select(table))) for table in (purchases, people)]

    async with open_services(Settings(_env_file=None, **settings)) as services:
        rows = list(tangled_rows(draw, 160, services.log.ledger_id))
        rows += [known._replace(refunded=known.amount) for known in draw.sample(rows, 16)]
        for end in range(8, len(rows) + 1, 8):
            await import_charges(services.log, "operator-1", rows[end - 8 : end])
            async with services.reader.snapshot() as snapshot:
                for wanted in (DuplicateFilter(), DuplicateFilter(window_seconds=draw.choice([0, 3600, 9000]))):
                    assert facts(await live_groups(snapshot, wanted)) == facts(report_on(rows[:end], wanted).groups)

        async with services.reader.snapshot() as snapshot:
            for window in (600, 9000):
                groups = await live_groups(snapshot, DuplicateFilter(window_seconds=window))
                assert {group.confidence for group in groups} == {"certain", "likely", "possible"}
                for charge in draw.sample(await snapshot.rows(select(purchases).order_by("created_at")), 15):
                    own = [g for g in groups if charge.id in [c.id for c in (g.keep, *g.duplicates)]]
                    near = find_groups(await candidates_around(snapshot, [charge.id], window), window)
                    assert [group for group in near if charge.id in (one.id for one in group.members)] == own

        batch_by_batch = await tables()
        await rebuild(services.store)
        assert await tables() == batch_by_batch


@pytest.fixture
async def look_alikes(ledger):
    """Two charges that are `possible` duplicates, beside an older `certain` pair."""
    first, second = [await ledger.charge(f"order-{n}") for n in (1, 2)]
    await import_charges(ledger.services.log, "operator-1", [row(n, reference="old") for n in "ab"])
    return first, second


async def grades(ledger, **query):
    return [group["confidence"] for group in (await ledger.read("/v1/duplicates", **query))["data"]]


async def test_the_report_pages_newest_first_with_whole_totals(ledger, look_alikes):
    first, second = look_alikes

    page = await ledger.read("/v1/duplicates", limit=1)
    rest = await ledger.read("/v1/duplicates", limit=1, cursor=page["next_cursor"])

    (group,) = page["data"]
    assert (group["confidence"], group["keep"], group["duplicates"]) == ("possible", first, [second])
    assert ([g["confidence"] for g in rest["data"]], rest["next_cursor"]) == (["certain"], None)
    assert page["totals"] == [
        {"currency": "ZAR", "confidence": confidence, "groups": 1, "excess": 4999}
        for confidence in ("certain", "possible")
    ]


async def test_the_report_is_filtered_by_grade_and_period(ledger, look_alikes):
    assert await grades(ledger, confidence="certain,likely") == ["certain"]
    assert await grades(ledger, **{"from": look_alikes[0]["created_at"]}) == ["possible"]
    assert (await ledger.get("/v1/duplicates?confidence=sure")).status_code == 400


async def test_a_charge_leaves_the_report_once_its_refund_is_accepted(ledger, look_alikes):
    assert await grades(ledger) == ["possible", "certain"]
    await ledger.do("/v1/processing/pause", {"scope": "refunds", "reason": "Hold the refund"})

    await ledger.do(f"/v1/charges/{look_alikes[1]['id']}/refunds")

    assert await grades(ledger) == ["certain"]


async def test_a_dismissal_is_kept_per_charge_under_any_window_and_beside_a_new_member(ledger):
    async def listed(window):
        groups = (await ledger.read("/v1/duplicates", window=window))["data"]
        return {g["id"]: [charge["provider_charge_id"] for charge in g["duplicates"]] for g in groups}

    await import_charges(ledger.services.log, "operator-1", [row("a"), row("b", 5000)])
    (group_id,) = await listed(7200)
    path, body = f"/v1/duplicates/{group_id}/dismiss", {"reason": "Bought two"}

    dismissed = await ledger.do(path, body, key="press-1")

    assert await listed(7200) == await listed(86400) == {}
    assert await ledger.do(path, body, key="press-1") == dismissed
    assert (await ledger.command(path, body)).status_code == 404
    assert (await ledger.command("/v1/duplicates/dup_1/dismiss", body)).status_code == 404
    assert await ledger.history(dismissed["duplicates"][0]["id"]) == ["ChargeImported", "DuplicateDismissed"]

    await import_charges(ledger.services.log, "operator-1", [row("c", 5001)])
    assert list((await listed(7200)).values()) == [["ch_c"]]


async def test_a_hold_beside_a_paid_charge_is_pending_until_it_is_cancelled(ledger):
    hold = await ledger.charge("order-1", capture=False)
    await import_charges(
        ledger.services.log, "operator-1", [row("a", reference="order-1", start=ledger.services.log.now())]
    )

    report = await ledger.read("/v1/duplicates")

    assert (report["data"], report["totals"], report["pending_count"]) == ([], [], 1)
    assert [charge["status"] for charge in report["pending"][0]["charges"]] == ["authorized", "succeeded"]
    assert [each["why"] for each in (await ledger.do("/v1/cleanups"))["passed_over"]] == ["pending"]
    await ledger.do(f"/v1/charges/{hold['id']}/cancel")
    assert (await ledger.read("/v1/duplicates"))["pending"] == []
