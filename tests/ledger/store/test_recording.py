"""Recording what the provider did, when two writers race."""

import time

from ledger.domain.observe.charges import observe_payment
from ledger.domain.payment import Payment
from ledger.payments.recording import record
from ledger.payments.repository import PaymentRepository
from tests.ledger.domain.given import CHARGE, LEDGER, given, imported, payment_report, requested, started
from tests.ledger.store.memory import MemoryStore


async def test_the_loser_of_a_race_to_merge_an_imported_twin_finds_it_done():
    store = MemoryStore(time.time)
    log, report = (
        PaymentRepository(store, LEDGER),
        payment_report("succeeded", amount_captured=10_000, charge_id="ch_1"),
    )
    ours = await record(log, "processor", given(), lambda _: [requested(), started()])
    await record(log, "import", Payment("unreferenced:ch_1"), lambda _: [imported("ch_1")])

    def succeed():
        return record(log, "processor", ours, lambda payment: observe_payment(payment, CHARGE, report))

    async def overtaken(some_id):
        del store.owner
        stream = await store.owner(some_id)
        await succeed()
        return stream

    store.owner = overtaken
    payment = await succeed()

    assert payment.charge(CHARGE).amount_captured == 10_000
    assert [recorded.type for recorded in store.log][3:] == ["ChargeSucceeded", "RefreshRequested", "ChargeMerged"]
