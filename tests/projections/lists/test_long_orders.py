"""An order with too many charges to rewrite all their rows at each event."""

from projections.audit.verify import verify_database
from projections.engine.definition import SCHEMA
from tests.support.damage import bring_in, charged, our_id
from tests.support.postgres import sql

TIMES = 12
ROW_VERSIONS = f"SELECT id, CAST(xmin AS text) FROM {SCHEMA}.charges"


async def changed_since(ledger, route, position):
    found, more = [], {}
    while True:
        page = await ledger.read(route, changed_since=position, limit=5, **more)
        found += page["data"]
        if not page["next_cursor"]:
            return found
        more = {"cursor": page["next_cursor"]}


async def test_an_event_rewrites_few_rows_and_yet_changes_every_charge_in_a_list(ledger, provider, database_url):
    rows = charged(provider, "long", TIMES)
    for part in (rows[:7], rows[7:8], rows[8:9], rows[9:]):  # across the limit, a batch at a time
        await bring_in(ledger.services, part)
        position = (await ledger.until("/v1/charges", lambda page: not page["stale"]))["position"]
    before, first, second = sql(database_url, ROW_VERSIONS), *[await our_id(ledger, row) for row in rows[:2]]
    earlier = await ledger.charge("earlier")

    await ledger.refund(first)  # so the second comes to decide the order
    later = await ledger.charge("later")

    end = (await ledger.until("/v1/charges", lambda page: not page["stale"]))["position"]
    assert {charge_id for charge_id, _ in set(before) - set(sql(database_url, ROW_VERSIONS))} == {first, second}
    changed = await changed_since(ledger, "/v1/charges", position)
    assert [charge["id"] for charge in changed] == [earlier["id"], *sorted(dict(before)), later["id"]]
    orders = await changed_since(ledger, "/v1/references", position)
    assert [order["reference"] for order in orders] == ["earlier", "long", "later"]
    assert await changed_since(ledger, "/v1/charges", end) == []
    since = {"by": "updated_at", "from": changed[1]["updated_at"], "to": later["updated_at"]}
    assert (await ledger.read("/v1/charges", totals=True, **since))["count"] == TIMES
    file = await ledger.get("/v1/charges", params={"changed_since": position, "format": "jsonl"})
    assert [line.count('"reference":"long"') > 0 for line in file.text.splitlines()] == [False, *[True] * TIMES, False]

    await ledger.refund(second)
    await ledger.until("/v1/charges", lambda page: not page["stale"])
    assert (await verify_database(ledger.services.store)).ok
