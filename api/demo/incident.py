"""The first act: the same orders, the same slow provider and the same kill, for each side."""

import asyncio
import multiprocessing
from collections.abc import Sequence
from multiprocessing.process import BaseProcess

from api.cli.commands.books import print_balances
from api.cli.history import print_history
from api.cli.output import heading, say
from api.demo import naive_job
from api.demo.orders import AT_THE_KILL, BEFORE_THE_KILL, CURRENCY, ORDERS, TIMEOUT_SECONDS, DemoOrder, Side
from api.demo.provider_books import charges_for, overcharged, print_books
from api.demo.stage import Stage
from api.presenting.display import money
from ledger.domain import ids
from ledger.domain.payment import Payment
from ledger.payments.requests import NewCharge
from ledger.providers.stripe.sandbox.cards import SLOW_SECONDS
from ledger.service.runner import Caller
from projections.books.report import read_balances


async def play_incident(stage: Stage) -> None:
    say(f"A naive charge job and Onceledger each get the same {len(ORDERS)} orders.")
    say(f"For most, the provider answers after {SLOW_SECONDS:g} s. Both time out at {TIMEOUT_SECONDS} s.")
    say()
    await asyncio.gather(_run_naive_job(stage), _run_onceledger(stage))

    services, books = stage.services, stage.services.sandbox.books
    heading("The provider's books")
    print_books(books)
    naive, once = (money(overcharged(books, side), CURRENCY) for side in ("naive", "once"))
    say(f"Taken in excess: {naive} by the naive job, {once} by Onceledger.")

    heading("A charge whose answer never came")
    payment = await _payment(stage, BEFORE_THE_KILL[-1])
    print_history(payment, await services.store.read_stream(payment.stream))

    heading("Onceledger's balances")
    async with services.reader.snapshot() as snapshot:
        print_balances(await read_balances(snapshot))


async def _run_naive_job(stage: Stage) -> None:
    sandbox, records = stage.services.sandbox, stage.folder / "naive-records"
    records.mkdir()
    address = await sandbox.listen()

    def start(orders: Sequence[DemoOrder]) -> BaseProcess:
        arguments = (address, sandbox.api_key, orders, records)
        job = multiprocessing.get_context("spawn").Process(target=naive_job.run, args=arguments, daemon=True)
        job.start()
        return job

    await asyncio.to_thread(start(BEFORE_THE_KILL).join)
    job = start(ORDERS)
    await _until_mid_call(stage, "naive")
    job.kill()
    say("Killed the naive job's worker in the middle of a call, and started another.")
    await asyncio.to_thread(start(ORDERS).join)


async def _run_onceledger(stage: Stage) -> None:
    worker = await stage.serve("worker")
    await _place(stage, BEFORE_THE_KILL)
    await _until_paid(stage, BEFORE_THE_KILL)
    await _place(stage, AT_THE_KILL)
    await _until_mid_call(stage, "once")
    await stage.kill(worker)
    say("Killed Onceledger's worker in the middle of a call, and started another.")
    await stage.serve("worker,projector")
    await _until_paid(stage, ORDERS)


async def _place(stage: Stage, orders: Sequence[DemoOrder]) -> None:
    for order in orders:
        request = NewCharge(
            reference=order.reference("once"),
            amount=order.amount,
            currency=CURRENCY,
            customer=f"customer-{order.number}",
            email=order.email("once"),
            payment_method=order.card("once"),
        )
        await stage.services.payments.charge(Caller("shop"), request)


async def _until_mid_call(stage: Stage, side: Side) -> None:
    """The slow provider charges the card first, and answers later."""

    async def charged() -> bool:
        return all(charges_for(stage.services.sandbox.books, order, side) for order in AT_THE_KILL)

    await stage.until(charged)


async def _until_paid(stage: Stage, orders: Sequence[DemoOrder]) -> None:
    async def paid() -> bool:
        payments = await asyncio.gather(*(_payment(stage, order) for order in orders))
        return all(payment.charges[-1].status == "succeeded" for payment in payments)

    await stage.until(paid)


async def _payment(stage: Stage, order: DemoOrder) -> Payment:
    return await stage.services.log.load(ids.payment_stream(order.reference("once")))
