"""Reading the charges that a position rests on."""

from typing import NamedTuple

from api.console.verdict.position import Position, grade, position_of, subject_of
from api.wiring import Services
from ledger.domain.payment import Charge, Payment
from projections.charges.neighbours import neighbours_of
from projections.duplicates.alike import DEFAULT_WINDOW_SECONDS, candidate_of
from projections.duplicates.candidates import candidates_around

# Of a group that is only `possible`, these are enough to show. Any that has gone back may be the order's, and is read.
_MOST_IN_DOUBT = 12


class CustomerStanding(NamedTuple):
    position: Position
    homes: dict[str, Payment]  # the payment of each charge that was read, by the charge's id
    stale: bool


async def read_standing(services: Services, payment: Payment, charge: Charge) -> CustomerStanding:
    while charge.merged_into:
        payment, charge = await services.payments.find_charge(charge.merged_into)
    subject = subject_of(charge, payment.charges)
    async with services.reader.snapshot() as snapshot:
        # The reports may not have this payment's latest charge yet.
        candidates = {one.id: candidate_of(payment.stream, one) for one in payment.charges if one.amount_captured}
        candidates |= {one.id: one for one in await candidates_around(snapshot, [subject.id], DEFAULT_WINDOW_SECONDS)}
        grading = grade(subject.id, candidates.values())
        streams = {one.id: one.stream for group in grading.sure + grading.adjoining for one in group.members}
        for group in (*grading.resembling, *grading.reported):
            returned = [one for one in group.members if candidates[one.id].left <= 0]
            paying = [one for one in group.members if candidates[one.id].left > 0]
            streams |= {one.id: one.stream for one in returned + paying[:_MOST_IN_DOUBT]}
        streams |= await neighbours_of(snapshot, subject)
    payments = await services.log.load_many(set(streams.values()) - {payment.stream}) | {payment.stream: payment}
    homes = {name: payments[stream] for name, stream in streams.items()} | {one.id: payment for one in payment.charges}
    around = (home.charge(name) for name, home in homes.items())
    return CustomerStanding(position_of(subject, around, grading), homes, snapshot.stale)
