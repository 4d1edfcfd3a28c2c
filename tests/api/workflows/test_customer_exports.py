import json

from projections.charges import people
from tests.api.console.conftest import visitor  # noqa: F401
from tests.api.console.support import pay_elsewhere
from tests.support.damage import applied, bring_in, charged
from tests.support.postgres import everything_in
from tests.support.refused import refused

ANN, ANN_AT_WORK, BOB = "ann@example.com", "ann@work.example.com", "bob@example.com"
PATH = "/v1/customer-exports"


def references(export):
    return [charge["reference"] for charge in export["charges"]]


async def test_an_export_holds_all_that_is_known_of_a_person_and_stores_nothing(
    mailbox, ledger, provider, play, settings
):
    twice = charged(provider, "twice", provider_customer="cus_ann", email=ANN)
    await bring_in(ledger.services, twice, charged(provider, "bobs", email=BOB))
    cleanup = await applied(ledger, await ledger.do("/v1/cleanups"))
    first = await ledger.charge("first", customer="ann", provider_customer="cus_ann", email=ANN)
    await ledger.refund(first["id"], amount=100)
    await play("open_chargeback", await ledger.charge("second", customer="ann", email=ANN_AT_WORK))
    head = await ledger.services.store.head()

    export = await ledger.do(PATH, {"customer": "ann", "emails": [ANN.upper(), ANN_AT_WORK]})

    assert export["emails"] == [ANN, ANN_AT_WORK]
    assert [(c["reference"], c["email"], len(c["refunds"]), len(c["disputes"])) for c in export["charges"]] == [
        ("twice", ANN, 0, 0),
        ("twice", ANN, 1, 0),
        ("first", ANN, 1, 0),
        ("second", ANN_AT_WORK, 0, 1),
    ]
    assert [(a["cleanup"], a["email"], a["outcome"]) for a in export["apologies"]] == [(cleanup["id"], ANN, "sent")]
    log = (await ledger.read("/v1/events", limit=1000))["data"]
    hers = [event for event in log if event["stream"] in ("payment:twice", "payment:first", "payment:second")]
    assert [event for event in export["events"] if not event["type"].startswith("Apology")] == hers
    assert [event["type"] for event in export["events"] if event not in hers] == ["ApologyStarted", "ApologySent"]
    assert "bob" not in json.dumps(export)
    assert (await ledger.do(PATH, {"customer": "ann", "all": True}))["charges"] == export["charges"]
    assert await ledger.services.store.head() == head
    assert "@example" not in everything_in(settings["database_url"], but=["payers"])


async def test_guests_who_share_a_customer_id_never_get_each_others_data(ledger, provider, monkeypatch, subtests):
    await ledger.charge("shared", customer="guest", email=BOB, payment_method="pm_card_chargeDeclined")
    ann = await ledger.charge("shared", customer="guest", email=ANN)
    await ledger.charge("nameless", customer="guest")

    with subtests.test("an address gives only the charges that carry it, even under one reference"):
        export = await ledger.do(PATH, {"emails": [ANN]})
        assert [charge["id"] for charge in export["charges"]] == [ann["id"]]
        assert {event["data"]["charge_id"] for event in export["events"]} == {ann["id"]}
        assert "same customer id" in export["not_included"][0]

    with subtests.test("the shared id is refused, also after the other guest is erased"):
        await ledger.do("/v1/erasures", {"email": BOB, "reason": "Asked"})
        for body in ({"customer": "guest"}, {"customer": "guest", "emails": [ANN]}):
            assert refused(await ledger.command(PATH, body)) == (409, "several_people")
        assert refused(await ledger.command(PATH, {"emails": [BOB]})) == (404, "not_found")

    with subtests.test("guests who gave no address are told apart by their cards"):
        await ledger.charge("visa", customer="walk-in")
        assert references(await ledger.do(PATH, {"customer": "walk-in"})) == ["visa"]
        await ledger.charge("mastercard", customer="walk-in", payment_method="pm_card_mastercard")
        assert refused(await ledger.command(PATH, {"customer": "walk-in"})) == (409, "several_people")

    with subtests.test("charges with neither address nor card are not taken for one person's"):
        await pay_elsewhere(ledger, provider, "debit-1", "debit-2", provider_customer="cus_debits")
        assert refused(await ledger.command(PATH, {"customer": "cus_debits"})) == (409, "several_people")

    with subtests.test("a customer at the provider that two of ours share brings in neither's charges"):
        for name in ("cat", "dan"):
            await ledger.charge(name, customer=name, provider_customer="cus_all")
        assert references(await ledger.do(PATH, {"customer": "cat"})) == ["cat"]

    with subtests.test("an address that the shop used as the customer id is found"):
        await ledger.charge("by-address", customer="eve@example.com")
        assert references(await ledger.do(PATH, {"emails": ["Eve@example.com"]})) == ["by-address"]

    with subtests.test("too many charges are refused, whatever the caller says"):
        monkeypatch.setattr(people, "MAX_CHARGES", 2)
        assert refused(await ledger.command(PATH, {"customer": "guest", "all": True})) == (409, "several_people")


async def test_an_export_has_the_reviews_of_the_persons_charges_alone(ledger, play):
    for email in (ANN, BOB):
        declined = await ledger.charge(email[:3], email=email, payment_method="pm_card_chargeDeclined")
        await play("succeed_late", declined)

    export = await ledger.do(PATH, {"emails": [ANN]})

    assert [(review["reference"], review["kind"]) for review in export["reviews"]] == [("ann", "late_success")]


async def test_every_address_of_a_customer_is_shown_and_exported(ledger, visitor, cli, tmp_path):  # noqa: F811
    await ledger.charge("first", customer="ann", email=ANN)
    await ledger.charge("second", customer="ann", email=ANN_AT_WORK)

    page = await (await visitor("agent-1", "support")).open("/console/customer", id="ann")
    assert "add --all" in (await cli("customer", "export", "--customer", "ann")).err
    done = await cli("customer", "export", "--customer", "ann", "--all", "--output", "ann.json")

    assert (await ledger.read("/v1/customers/ann"))["emails"] == [ANN_AT_WORK, ANN]
    assert ANN in page.text and ANN_AT_WORK in page.text
    assert (done.code, done.out, (tmp_path / "ann.json").stat().st_mode & 0o777) == (0, "", 0o600)
    assert references(json.loads((tmp_path / "ann.json").read_text())) == ["first", "second"]


async def test_a_payment_is_exported_though_only_its_merged_twin_had_the_address(ledger, provider):
    (row,) = charged(provider, "old", times=1, email=None, provider_customer=None)
    intent = provider.books.get("charge", row.id)["payment_intent"]
    await bring_in(ledger.services, [row._replace(id=intent, payment_id=intent)])
    await bring_in(ledger.services, [row._replace(reference=None, email=ANN)])
    await bring_in(ledger.services, [row._replace(payment_id=intent)])

    export = await ledger.do(PATH, {"emails": [ANN]})

    assert sorted(charge["status"] for charge in export["charges"]) == ["canceled", "succeeded"]
