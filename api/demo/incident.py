"""The first act: one job, run twice against the same slow provider, and killed at the same point."""

import asyncio
import multiprocessing
from collections.abc import Sequence
from multiprocessing.process import BaseProcess

from api.cli.history import print_history
from api.cli.output import heading, print_table, say
from api.demo import naive_job
from api.demo.orders import BEFORE_THE_KILL, CURRENCY, TIMEOUT_SECONDS, DemoOrder, Side, orders_of
from api.demo.provider_books import charges_for, overcharged, print_books
from api.demo.stage import Stage
from api.presenting.display import money
from ledger.domain import ids
from ledger.providers.stripe.sandbox.cards import SLOW_SECONDS

_KEY_SHOWN = 12


async def play_incident(stage: Stage, port: int) -> None:
    services, sandbox = stage.services, stage.services.sandbox
    direct = await sandbox.listen(), sandbox.api_key
    guarded = stage.guard_url, (await services.keys.create("demo", "shop", "guard"))[1]
    say(
        f"A naive job charges {len(orders_of('direct'))} orders with Stripe's library.",
        f"For most, the provider answers after {SLOW_SECONDS:g} s. The job waits {TIMEOUT_SECONDS} s, and tries again.",
        "It runs twice, and only two of its settings differ:",
        "",
    )
    runs = {"Straight at the provider": direct, "Through the guard": guarded}
    print_table(("Run", "Address", "Key"), ((run, url, f"{key[:_KEY_SHOWN]}...") for run, (url, key) in runs.items()))

    async def run_through_the_guard() -> None:
        await stage.serve(port)
        await _run_job(stage, "guarded", *guarded)

    await asyncio.gather(_run_job(stage, "direct", *direct), run_through_the_guard())
    say("", "Each time, the job was also killed in the middle of a call, and started again.")

    heading("The provider's books")
    print_books(sandbox.books)
    without, through = (money(overcharged(sandbox.books, side), CURRENCY) for side in ("direct", "guarded"))
    say(f"Taken in excess: {without} without the guard, {through} through it.")

    heading("The ledger's history of the last order, whose repeats never reached the card")
    payment = await services.log.load(ids.payment_stream(orders_of("guarded")[-1].reference))
    print_history(payment, await services.store.read_stream(payment.stream))


async def _run_job(stage: Stage, side: Side, api_base: str, api_key: str) -> None:
    orders, records = orders_of(side), stage.folder / f"{side}-records"
    records.mkdir()

    def start(orders: Sequence[DemoOrder]) -> BaseProcess:
        arguments = (api_base, api_key, orders, records)
        job = multiprocessing.get_context("spawn").Process(target=naive_job.run, args=arguments, daemon=True)
        job.start()
        return job

    async def finish(job: BaseProcess) -> None:
        async def has_ended() -> bool:
            return not job.is_alive()

        await stage.until(has_ended)
        if job.exitcode:
            raise stage.failure("The job failed.")

    async def is_mid_call() -> bool:
        """The slow provider charges the card first, and answers later."""
        return all(charges_for(stage.services.sandbox.books, order) for order in orders)

    await finish(start(orders[:BEFORE_THE_KILL]))
    job = start(orders)
    await stage.until(is_mid_call)
    job.kill()
    await finish(start(orders))
