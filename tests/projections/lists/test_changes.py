"""A copy that is kept by `changed_since` alone."""

import asyncio
import json
from random import Random

import pytest

from projections.audit.verify import verify_database
from projections.engine.paging import decode_cursor, encode_cursor
from projections.engine.rebuild import rebuild
from tests.support.client import order
from tests.support.damage import bring_in, charged
from tests.support.steps import path, refusal, told

KEYS = {"/v1/references": "reference", "/v1/charges": "id", "/v1/refunds": "id", "/v1/disputes": "id"}
CARDS = ("pm_card_visa", "pm_card_visa", "pm_card_chargeDeclined")


class Copy:
    def __init__(self, ledger, route, rng):
        self.ledger, self.route, self.rng = ledger, route, rng
        self.objects, self.removed, self.place = {}, set(), {"changed_since": 0}

    async def update(self, to_the_end=False):
        """By a file or by small pages, and now and then giving up between two of them."""
        if not to_the_end and self.rng.random() < 0.25:
            file = await self.ledger.get(self.route, params=self.place | {"format": "jsonl"})
            lines = [json.loads(line) for line in file.raise_for_status().text.splitlines()]
            kept = [{name: line[name] for name in line if name != "email"} for line in lines if "removed" not in line]
            self._take(kept, [line["id"] for line in lines if "removed" in line])
            page = {"position": file.headers["Onceledger-Position"], "hash": file.headers["Onceledger-Hash"]}
        else:
            more = {}
            while True:
                page = await self.ledger.read(self.route, limit=self.rng.randint(1, 4), **self.place, **more)
                self._take(page["data"], page["removed"])
                more = {"cursor": page["next_cursor"]}
                if not page["next_cursor"] or (not to_the_end and self.rng.random() < 0.3):
                    break
        self.place = {"changed_since": page["position"], "after_hash": page["hash"]}

    def _take(self, objects, removed):
        self.objects |= {each[KEYS[self.route]]: each for each in objects}
        self.removed |= {some_id for some_id in removed if self.objects.pop(some_id, None)}


class Shop:
    """Each story is a generator, so that the seed can interleave their steps."""

    def __init__(self, ledger, provider, rng):
        self.ledger, self.provider, self.rng = ledger, provider, rng

    async def sale(self, reference):
        while True:
            body = order(reference, amount=self.rng.randrange(1000, 9000), payment_method=self.rng.choice(CARDS))
            charge = await self.ledger.do("/v1/charges", body)
            yield
            if (charge := await self.ledger.settled(charge["id"]))["status"] == "succeeded":
                break
        for happening in self.rng.choice(
            (("refund_in_dashboard", "fail_refund"), ("open_chargeback", "win_dispute"), ("open_inquiry",))
        ):
            refund = await self.ledger.command(path(charge, "refunds"), {"amount": 100})
            yield
            if refund.is_success:
                await self.ledger.settled(refund.json()["id"])
            self.provider.play(happening, charge["provider_payment_id"], 50 if happening.startswith("ref") else None)
            await told(self.ledger, self.provider, charge)
            yield

    async def merge(self, reference, other_reference):
        """One payment is imported under each of its ids. The record that goes may hold a dispute."""
        (row,) = charged(self.provider, reference, times=1)
        intent = self.provider.books.get("charge", row.id)["payment_intent"]
        await bring_in(self.ledger.services, [row._replace(id=intent, payment_id=intent)])
        yield
        twin = row._replace(reference=other_reference, disputed=row.amount, dispute_status="won")
        await bring_in(self.ledger.services, [twin])
        yield
        await bring_in(self.ledger.services, [row._replace(payment_id=intent)])
        yield
        for happening in ("refund_in_dashboard", "open_chargeback"):
            self.provider.play(happening, intent, 50 if happening.startswith("ref") else None)
            await told(self.ledger, self.provider, {"id": (await self.ledger.services.log.find(intent))[1].id})
            yield

    async def rebuilding(self):
        yield
        task = asyncio.create_task(rebuild(self.ledger.services.store))
        yield
        yield
        await task


@pytest.mark.parametrize("seed", [1, 2])
async def test_a_copy_kept_by_changed_since_equals_a_full_read(ledger, provider, seed):
    rng = Random(seed)
    shop, copies = Shop(ledger, provider, rng), [Copy(ledger, route, rng) for route in KEYS]
    stories = [shop.sale(f"sale-{number}") for number in range(5)]
    stories += [shop.merge("old-1", "old-1"), shop.merge("old-2", None), shop.merge("old-3", None), shop.rebuilding()]

    while stories:
        story = rng.choice(stories)
        step, *_ = await asyncio.gather(anext(story, "over"), *(copy.update() for copy in rng.sample(copies, 2)))
        if step == "over":
            stories.remove(story)

    for copy in copies:
        await copy.update(to_the_end=True)
        everything = await ledger.read(copy.route, limit=1000)
        assert copy.objects == {each[KEYS[copy.route]]: each for each in everything["data"]}
        assert len(copy.objects) >= 3
    orders, charges, refunds, disputes = (copy.objects.values() for copy in copies)
    assert sum(bool(charge["merged_into"]) for charge in charges) == 3
    assert copies[-1].removed
    # Each list could be wrong in the same way in both readings. A charge, folded from the log, cannot.
    by_id = {charge["id"]: await ledger.read(path(charge)) for charge in charges}
    assert copies[1].objects == by_id
    for name, parts in (("refunds", refunds), ("disputes", disputes)):
        assert {part["id"]: part for part in parts} == {p["id"]: p for each in by_id.values() for p in each[name]}
    assert {each["reference"] for each in orders} == {charge["reference"] for charge in charges} - {None}
    assert (await verify_database(ledger.services.store)).ok


async def test_whoever_stops_at_any_page_and_keeps_its_position_misses_nothing(ledger):
    """The two charges of one order change at the same position, and a page may end between them."""
    declined = await ledger.charge("order-1", payment_method="pm_card_chargeDeclined")
    made = [declined, await ledger.charge("order-1"), await ledger.charge("order-2")]

    for limit in (1, 2):
        first = await ledger.read("/v1/charges", changed_since=0, limit=limit)
        rest = await ledger.read("/v1/charges", changed_since=first["position"], after_hash=first["hash"])
        assert {charge["id"] for charge in first["data"] + rest["data"]} == {charge["id"] for charge in made}


async def test_a_restore_between_two_pages_is_noticed(ledger):
    await ledger.charge("order-1"), await ledger.charge("order-2")
    first = await ledger.read("/v1/charges", changed_since=0, limit=1)
    position, key, _ = decode_cursor(first["next_cursor"], int, str, str)

    from_another_log = encode_cursor([position, key, "ab" * 32])

    answer = await ledger.get("/v1/charges", params={"changed_since": 0, "cursor": from_another_log})
    assert refusal(answer) == (409, "log_diverged")
