"""Histories reach charges in every state, which makes them a good source of examples."""

from ledger.payments.views import charge_json, charge_view
from tests.simulation.history import History


def test_a_commands_answer_is_the_documented_view_byte_for_byte():
    filled = set()
    for seed in range(150):
        (history := History(seed)).play()
        for change in history.database.changes:
            if change.after:
                view = charge_view(change.payment, change.after, "test")
                assert charge_json(change.payment, change.after, "test") == view.model_dump_json()
                filled |= {name for name, value in view if value}

    assert {"card", "failure", "refunds", "disputes", "expires_at"} <= filled
