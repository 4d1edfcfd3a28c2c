"""What a plan shows and leaves out, and what it does when the evidence changes before it is applied."""

from datetime import timedelta

from ledger.cleanups import steps as cleanup_steps
from tests.support.damage import FRIDAY, PRICE, applied, bring_in, charged, our_id, outcomes
from tests.support.running import reconciled


async def test_a_plan_shows_payer_dates_and_gap_and_says_what_it_passed_over(ledger, provider, cli):
    one_person = {"provider_customer": "cus_1", "email": "one@example.com"}
    look_alikes = [charged(provider, name, 1, start=30, **one_person) for name in ("x", "y")]
    await bring_in(ledger.services, charged(provider, "early"), charged(provider, "a", start=20), *look_alikes)

    plan = await ledger.do("/v1/cleanups", {"from": (FRIDAY + timedelta(minutes=10)).isoformat()})
    (item,) = (await ledger.read(f"/v1/cleanups/{plan['id']}"))["items"]
    table = (await cli("cleanup", "show", plan["id"])).out

    assert (item["kept"]["created_at"], item["kept"]["email"]) == ("2025-06-13T17:00:00Z", "a@example.com")
    assert (item["duplicate"]["customer"], item["gap_seconds"]) == ("cus_a", 60)
    assert "@" not in str(plan)
    assert [(each["why"], each["confidence"], each["totals"][0]["amount"]) for each in plan["passed_over"]] == [
        ("confidence", "possible", PRICE),
        ("period", "certain", PRICE),
    ]
    for words in ("cus_a a@example.com", "17:01:00", "60 seconds later", "confidence certain,likely,possible"):
        assert words in table


async def test_an_item_that_new_evidence_speaks_against_is_not_refunded(ledger, provider):
    await bring_in(ledger.services, charged(provider, "daily", 1), charged(provider, "daily", 1, start=24 * 60))
    await bring_in(ledger.services, charged(provider, "twice"))
    plan = await ledger.do("/v1/cleanups")
    await bring_in(ledger.services, charged(provider, "daily", 1, start=48 * 60))

    done = await applied(ledger, plan)

    assert outcomes(done) == {"daily": ("skipped", "no_longer_duplicate"), "twice": ("refunded", None)}
    assert "part of a series" in done["items"][1]["reason"]["message"]
    assert provider.kept() == {"daily": 3 * PRICE, "twice": PRICE}


async def test_a_chain_is_refunded_to_its_end_though_its_links_go_first(ledger, provider, monkeypatch):
    monkeypatch.setattr(cleanup_steps, "WINDOW", 1)
    rows = [charged(provider, "a", 1, start=9 * step)[0]._replace(reference=None) for step in range(3)]
    await bring_in(ledger.services, rows)

    await applied(ledger, await ledger.do("/v1/cleanups"))

    assert provider.kept() == {"a": PRICE}


async def dismiss(ledger, confidence):
    (group,) = (await ledger.read("/v1/duplicates", confidence=confidence))["data"]
    await ledger.do(f"/v1/duplicates/{group['id']}/dismiss", {"reason": "Bought two"})
    return group


async def test_dismissing_a_possible_group_shields_no_certain_duplicate(ledger, provider):
    one_person = {"provider_customer": "cus_1", "email": "one@example.com"}
    await bring_in(
        ledger.services, charged(provider, "a", 1, **one_person), charged(provider, "b", start=2, **one_person)
    )
    await dismiss(ledger, "possible")

    done = await applied(ledger, await ledger.do("/v1/cleanups", {"keep": "latest"}))

    assert [item["gap_seconds"] for item in done["items"]] == [-60]
    assert provider.kept() == {"a": PRICE, "b": PRICE}


async def test_a_dismissal_stops_a_plan_that_keeps_the_latest(ledger, provider):
    await bring_in(ledger.services, charged(provider, "a"))
    plan = await ledger.do("/v1/cleanups", {"keep": "latest"})
    await dismiss(ledger, "certain")

    assert outcomes(await applied(ledger, plan)) == {"a": ("skipped", "no_longer_duplicate")}


async def test_a_listed_dismissal_can_be_undone_once(ledger, provider, cli):
    await bring_in(ledger.services, charged(provider, "a"))
    group = await dismiss(ledger, "certain")
    path, body = f"/v1/duplicates/{group['id']}/undismiss", {"reason": "Only one was sent"}

    (listed,) = (await ledger.read("/v1/dismissals"))["data"]
    assert (listed["group"], listed["reason"], listed["charge"]["reference"]) == (group["id"], "Bought two", "a")

    assert (await cli("dismissals", "undo", group["id"], "--reason", "Only one was sent")).code == 0
    assert [again["id"] for again in (await ledger.read("/v1/duplicates"))["data"]] == [group["id"]]
    assert (await ledger.command(path, body)).status_code == 404
    await dismiss(ledger, "certain")
    assert (await ledger.do(path, body))["charges"] == [group["duplicates"][0]["id"]]


async def own_and_earlier(ledger, provider):
    """The ledger's charge, for an order that other code paid just before."""
    own = await ledger.charge("a")
    just_before = ledger.services.log.now() - timedelta(minutes=5)
    await bring_in(ledger.services, [row._replace(created_at=just_before) for row in charged(provider, "a", 1)])
    return own


async def test_the_ledgers_own_charge_is_kept(ledger, provider):
    own = await own_and_earlier(ledger, provider)

    for keep in ("earliest", "latest"):
        assert [item["kept"]["id"] for item in (await ledger.do("/v1/cleanups", {"keep": keep}))["items"]] == [
            own["id"]
        ]


async def test_status_says_what_a_default_plan_leaves_out(ledger, provider, cli):
    await own_and_earlier(ledger, provider)
    await ledger.charge("b")

    status = (await cli("status")).out
    assert "1 certain group (ZAR 49.99), 1 possible group (ZAR 49.99) in the last 24 hours" in status
    assert "--confidence certain,likely,possible" in status


async def test_a_plan_for_look_alikes_leaves_none_though_one_was_charged_twice(ledger, provider):
    one_person = {"provider_customer": "cus_1", "email": "one@example.com"}
    await bring_in(
        ledger.services, charged(provider, "a", 1, **one_person), charged(provider, "b", start=2, **one_person)
    )

    await applied(ledger, await ledger.do("/v1/cleanups", {"look_alikes": True}))

    assert provider.kept() == {"a": PRICE, "b": 0}
    assert (await ledger.read("/v1/duplicates", look_alikes=True))["data"] == []


async def test_a_default_plan_spares_the_charge_that_now_pays_for_a_refunded_order(ledger, provider):
    one_person = {"provider_customer": "cus_1", "email": "one@example.com"}
    first, unnamed, second = (charged(provider, name, 1, start=n, **one_person)[0] for n, name in enumerate("abb"))
    await bring_in(ledger.services, [first, unnamed._replace(reference=None), second])
    await ledger.refund(await our_id(ledger, second), reason="duplicate")

    assert (await ledger.do("/v1/cleanups"))["items"] == []


async def test_a_default_plan_spares_an_adopted_payment_that_may_be_another_shops(ledger, provider):
    await ledger.charge("a")
    charged(provider, "a", 1, card="mastercard")
    await reconciled(ledger, adopt=True)

    (group,) = (await ledger.read("/v1/duplicates"))["data"]

    assert group["against"] == ["one may be another shop's"]
    assert (await ledger.do("/v1/cleanups"))["items"] == []
