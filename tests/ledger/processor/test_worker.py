"""The worker, with Dramatiq's own threads and in-memory broker."""

import asyncio

from ledger.processor.worker import Worker, make_broker
from ledger.store.records import Lease
from tests.support.waiting import eventually


class Work:
    """Each subject's work begins, waits to be let go, and ends."""

    def __init__(self, concurrency):
        self.begun, self.ended, self.go = [], [], asyncio.Event()
        self.worker = Worker(make_broker(None, "ldg_1"), self._handle, concurrency)

    async def send(self, *subjects):
        await self.worker.send([Lease(subject, 0) for subject in subjects])

    async def _handle(self, lease):
        self.begun.append(lease.subject)
        if lease.subject == "broken":
            raise ValueError("on purpose")
        await self.go.wait()
        self.ended.append(lease.subject)


async def test_no_more_begins_at_once_than_the_concurrency():
    work = Work(concurrency=2)
    async with work.worker.consuming():
        await work.send("a", "b", "c")
        await eventually(lambda: work.begun)
        begun = list(work.begun)
        work.go.set()

    assert (begun, work.ended) == (["a", "b"], ["a", "b", "c"])


async def test_an_error_in_one_subject_stops_no_other():
    work = Work(concurrency=3)
    async with work.worker.consuming():
        await work.send("a", "broken", "b")
        await eventually(lambda: work.begun)
        work.go.set()

    assert work.ended == ["a", "b"]


async def test_stopping_waits_for_the_work_in_flight():
    work = Work(concurrency=1)
    async with work.worker.consuming():
        await work.send("a")
        await eventually(lambda: work.begun)
        asyncio.get_running_loop().call_later(0.4, work.go.set)

    assert work.ended == ["a"]
