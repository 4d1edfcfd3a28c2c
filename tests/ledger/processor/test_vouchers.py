"""A cash voucher takes days, and the provider cannot cancel it."""

import pytest

from tests.support.steps import path, refusal


@pytest.fixture
async def voucher(ledger):
    charge = await ledger.charge(payment_method="pm_card_voucher", customer_present=True)
    assert charge["status"] == "requires_action"
    return charge


async def test_a_voucher_outlives_expires_at_and_can_still_be_paid(ledger, provider, voucher, skip_hours, play):
    skip_hours(48)
    await ledger.do(path(voucher, "refresh"))

    assert (await ledger.settled(voucher["id"]))["status"] == "requires_action"
    assert (await ledger.read(path(voucher, "action")))["next_action"]["type"] == "oxxo_display_details"
    assert (await play("pass_challenge", voucher))["status"] == "succeeded"
    assert not [call for call in provider.calls if call.path.endswith("/cancel")]


async def test_a_refused_cancel_is_not_tried_again_and_the_voucher_ends_at_the_provider(ledger, voucher, play):
    await ledger.do(path(voucher, "cancel"))

    assert (await ledger.settled(voucher["id"]))["status"] == "requires_action"
    assert refusal(await ledger.command(path(voucher, "cancel"))) == (409, "charge_not_cancelable")
    assert (await ledger.read("/v1/status"))["backlog"]["unknown_outcomes"] == 0
    await play("fail_challenge", voucher)
    assert (await ledger.settled(voucher["id"]))["status"] == "failed"
