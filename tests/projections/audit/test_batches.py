"""Charges whose facts change as they go. The live tables take their events one by one, and `verify` all at once."""

from datetime import timedelta

from ledger.domain import ids
from ledger.domain.events import charges
from ledger.domain.values import Card, Digests, Terms
from ledger.store.records import Append, Write
from projections.audit.verify import verify_database
from projections.charges.volume import read_volume
from projections.duplicates.report import live_groups
from projections.duplicates.rules import DuplicateFilter
from projections.engine.follower import Follower
from projections.engine.reader import Reader
from tests.projections.audit.logs import NOON, OPENED, trading_ledger

TERMS = Terms(amount=500, currency="CHF")


async def pay_through_the_guard(store, reference, later, first_terms=TERMS):
    """`later` gives the events that follow the success."""
    named = {"charge_id": ids.charge_id(OPENED[1].ledger_id, reference, 1)}
    events = [
        charges.ChargeRequested(**named, reference=reference, attempt=1, terms=first_terms, guard=Digests()),
        charges.ChargeTermsChanged(**named, terms=TERMS, digests=Digests()),
        charges.ChargeStarted(**named, provider_payment_id=f"pi_{reference}", provider_key="key"),
        charges.ChargeSucceeded(**named, amount=500, currency="CHF", provider_charge_id=f"ch_{reference}"),
        *later(named),
    ]
    for version, event in enumerate(events):
        await store.append(Append([Write(ids.payment_stream(reference), version, [event])], "shop", NOON))
        await Follower(store).catch_up()


async def test_a_checkout_page_that_learns_its_currency_leaves_no_trace_of_having_had_none(database_url):
    async with trading_ledger(database_url, 1) as store:
        await pay_through_the_guard(store, "page", lambda _: [], Terms(amount=0, currency="XXX"))

        assert (await verify_database(store)).fault is None
        async with Reader(store).snapshot() as snapshot:
            volume = await read_volume(snapshot, [NOON, NOON + timedelta(minutes=15)])
    assert volume == [(0, "CHF", 1, 1, 0, 0, 500, 0)]


async def test_a_card_that_is_learnt_after_the_payment_still_makes_two_guests_one_payer(database_url):
    card = Card(brand="visa", last4="4242", fingerprint="one-card")
    async with trading_ledger(database_url, 1) as store:
        for reference in ("first", "second"):
            await pay_through_the_guard(store, reference, lambda named: [charges.CardIdentified(**named, card=card)])

        assert (await verify_database(store)).fault is None
        async with Reader(store).snapshot() as snapshot:
            groups = await live_groups(snapshot, DuplicateFilter())
    assert [[charge.reference for charge in group.members] for group in groups] == [["first", "second"]]


async def test_a_capture_that_is_corrected_and_then_changes_again_still_verifies(database_url):
    def corrections(named):
        return [charges.ChargeAdjusted(**named, amount_captured=300, amount_reversed=back) for back in (0, 300)]

    async with trading_ledger(database_url, 1) as store:
        await pay_through_the_guard(store, "corrected", corrections)

        assert (await verify_database(store)).fault is None
