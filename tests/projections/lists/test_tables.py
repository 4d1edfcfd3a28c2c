"""Refunds that move to another charge, or turn out to be none."""

import pytest

from ledger.domain.events import charges, refunds
from ledger.domain.values import Terms
from ledger.store.records import Append, Write
from projections.engine.reader import Reader
from projections.lists.kinds import REFUNDS
from projections.lists.pages import read_list
from projections.lists.selection import ListFilter, select_rows
from tests.projections.audit.logs import NOON, trading_ledger


def imported(charge_id):
    terms = Terms(amount=500, currency="CHF")
    return charges.ChargeImported(
        charge_id=charge_id, terms=terms, provider_charge_id=f"ch_{charge_id}", source="provider"
    )


def found(charge_id, refund_id):
    named = {"charge_id": charge_id, "refund_id": refund_id, "provider_refund_id": f"re_{refund_id}"}
    return refunds.RefundFound(**named, amount=100, currency="CHF")


@pytest.mark.parametrize("one_at_a_time", [True, False])
@pytest.mark.parametrize("twins_stream", ["unreferenced:kept", "unreferenced:twin"])
async def test_a_refund_is_removed_only_if_no_other_charge_has_taken_it(database_url, twins_stream, one_at_a_time):
    steps = [
        ("unreferenced:kept", imported("kept")),
        (twins_stream, imported("twin")),
        (twins_stream, found("twin", "moves")),
        (twins_stream, found("twin", "goes")),
        ("unreferenced:kept", found("kept", "moves")),
        (twins_stream, charges.ChargeMerged(charge_id="twin", into_charge_id="kept")),
    ]
    async with trading_ledger(database_url, 1) as store:
        reader = Reader(store, project_itself=True)
        for stream, event in steps:
            await store.append(Append([Write(stream, len(await store.read_stream(stream)), [event])], "shop", NOON))
            if one_at_a_time or event is steps[-1][1]:
                async with reader.snapshot() as snapshot:
                    selection = await select_rows(snapshot, REFUNDS, ListFilter(currency="CHF", changed_since=0))
                    page = (await read_list(snapshot, selection, 10)).page

    assert [(refund.id, refund.charge) for refund in page.data] == [("moves", "kept")]
    assert page.removed == ["goes"]
