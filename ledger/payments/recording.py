"""Recording what the provider did. Unlike a command, this is never refused."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ledger.domain.events import PaymentEvent
from ledger.domain.observe.adoption import ObservedPayment, adopt, home_stream
from ledger.domain.observe.merging import merge, outranks
from ledger.domain.payment import Payment
from ledger.payments.erasures import erase_latecomers, rows_of_erased_customers
from ledger.payments.names import stored_reference
from ledger.payments.repository import PaymentRepository, payment_write
from ledger.service.runner import until_won
from ledger.store.records import Append, Write

Observation = Callable[[Payment], list[PaymentEvent]]


class BookedElsewhere(Exception):
    """Another stream holds this provider payment, and is where news of it belongs."""

    def __init__(self, owner: Payment) -> None:
        super().__init__(owner.stream)
        self.owner = owner


class BookedTwice(BookedElsewhere):
    """Two other streams hold it, one under each of its ids. An append can merge only one, so those two go first."""


async def record(log: PaymentRepository, actor: str, payment: Payment, observe: Observation) -> Payment:
    """Appends what `observe` finds new, asking it again of the newer payment after each lost race."""

    async def try_again() -> Payment | None:
        newer = await log.load(payment.stream)
        return await try_to_record(log, actor, newer, observe(newer))

    return await try_to_record(log, actor, payment, observe(payment)) or await until_won(try_again)


async def try_to_record(
    log: PaymentRepository,
    actor: str,
    payment: Payment,
    events: Sequence[PaymentEvent],
    unchanged: Payment | None = None,
    emails: Mapping[str, str] | None = None,
) -> Payment | None:
    """Appends only if the payment, and any other that the events rest on, is still as given."""
    if not events:
        return payment
    now = log.now()
    after, write = payment_write(payment, events, now)
    writes = [write]
    if unchanged and unchanged.stream != payment.stream:
        writes.append(Write(unchanged.stream, unchanged.version))
    append = Append(writes, actor, now, emails=emails or {})
    result = await log.store.append(append)
    if result == "id_taken":
        after, writes = await _with_merge(log, payment, events)
        result = await log.store.append(append._replace(writes=writes))
    return after if result == "appended" else None


async def record_observed(log: PaymentRepository, actor: str, observed: ObservedPayment) -> Payment:
    """Books a payment seen at the provider, wherever it belongs, and returns that place."""
    if observed.reference:
        observed = replace(observed, reference=await stored_reference(log.store, observed.reference))
    report = observed.report
    owner = await owner_of(log, report.payment_id, report.charge_id)
    stream = home_stream(observed, log.ledger_id, owner)
    emails = {}
    if report.email and owner is None and not await rows_of_erased_customers(log, [report]):
        observed = replace(observed, payer=(payer := await log.payer_token(report.email)))
        emails[payer] = report.email

    async def try_once() -> Payment | None:
        nonlocal stream, observed
        payment = await log.load(stream)
        events = adopt(payment, observed, log.ledger_id, log.now())
        try:
            return await try_to_record(log, actor, payment, events, emails=emails)
        except BookedTwice:
            await record_observed(log, actor, ObservedPayment(report._replace(tag=None)))
            return None
        except BookedElsewhere as booked:
            # A tag speaks only of its own reference's stream.
            stream, observed = booked.owner.stream, replace(observed, report=report._replace(tag=None))
            return None

    payment = await until_won(try_once)
    if emails and await rows_of_erased_customers(log, [report]):
        await erase_latecomers(log, actor, emails)
    return payment


async def owner_of(log: PaymentRepository, *provider_ids: str | None) -> str | None:
    for provider_id in filter(None, provider_ids):
        if stream := await log.store.owner(provider_id):
            return stream
    return None


async def _with_merge(
    log: PaymentRepository, payment: Payment, events: Sequence[PaymentEvent]
) -> tuple[Payment, list[Write]]:
    """Another stream has booked the same payment. One append moves its money and its ids here."""
    now = log.now()
    after, write = payment_write(payment, events, now)
    for some_id in write.ids:
        stream = await log.store.owner(some_id)
        if stream is None or stream == payment.stream:
            continue
        owner = await log.load(stream)
        twin, ours = owner.find(some_id), after.find(some_id)
        if twin is None:
            break  # another writer has just merged it, so this append will be stale
        is_new_import = ours and ours.is_imported and not payment.find(ours.id)
        if ours is None or is_new_import or not twin.is_imported or outranks(twin, ours):
            raise BookedElsewhere(owner)
        lacking = {ours.provider_payment_id, ours.provider_charge_id} & (set(write.ids) - set(twin.known_ids()))
        if await owner_of(log, *lacking):
            raise BookedTwice(owner)
        for_twin, for_ours = merge(twin, ours.id)
        merged, twin_write = payment_write(owner, for_twin, now)
        after, write = payment_write(payment, [*events, *for_ours], now)
        moved = set(twin.known_ids()) - set(merged.charge(twin.id).known_ids())
        return after, [write._replace(ids=sorted({*write.ids, *moved}), takes_ids_from=owner.stream), twin_write]
    return after, [write]
