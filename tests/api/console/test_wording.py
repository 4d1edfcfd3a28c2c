"""What people are told and asked when they act on a charge."""

from api.presenting import labels
from tests.api.console.support import Document, pay_elsewhere
from tests.support.waiting import eventually


def test_a_reviews_stored_evidence_is_shown_in_major_units():
    stored = "We asked for 5000 USD and the provider reports 5000 JPY (minor units)."

    assert labels.evidence(stored) == "We asked for $50.00 and the provider reports ¥5,000."


async def test_an_amount_with_two_readings_moves_nothing_until_the_agent_says_which(ledger, visitor):
    hold = await ledger.charge("stay-1", amount=2_000_000, currency="KWD", capture=False)
    send = await (await visitor("boss", "admin")).fill(f"/console/charges/{hold['id']}/capture", amount="1,500")

    asked = Document((await send()).text).text
    assert "Which amount do you mean? KWD 1 and 500 thousandths KWD 1500" in asked
    assert "At most the 2,000.000 KWD held" in Document((await send(amount="2500")).text).text
    assert "multiples of 0.010 KWD" in Document((await send(meant="1501", amount="1,501")).text).text
    assert "Amount: must be more than 0." in Document((await send(amount="0")).text).text
    assert (await send(meant="1500000")).status_code == 303
    assert (await ledger.settled(hold["id"]))["amount_captured"] == 1_500_000


async def test_a_look_at_the_provider_does_not_turn_the_next_refund_away(ledger, visitor):
    charge = await ledger.charge("order-1")
    agent = await visitor("agent-1", "support")
    send = await agent.fill(f"/console/charges/{charge['id']}/refund", amount="5")
    await ledger.do(f"/v1/charges/{charge['id']}/refresh", {})

    assert (await send()).status_code == (await send()).status_code == 303
    assert (await send(press="0" * 32)).status_code == 409
    assert (await ledger.settled(charge["id"]))["amount_refunded"] == 500


async def test_a_form_sent_after_the_session_ended_says_that_nothing_was_done(ledger, visitor):
    charge = await ledger.charge("order-1")
    agent = await visitor("agent-1", "support")
    send = await agent.fill(f"/console/charges/{charge['id']}/refund")
    agent.cookies.clear()

    assert "nothing was done" in (await agent.get((await send()).headers["location"])).text
    assert (await ledger.settled(charge["id"]))["refunds"] == []


async def test_the_button_refunds_what_is_owed_even_from_a_page_that_is_out_of_date(ledger, provider, visitor):
    await pay_elsewhere(ledger, provider, "order-1", None, provider_customer="cus_1")
    extra, kept = (await ledger.read("/v1/charges"))["data"]
    agent = await visitor("agent-1", "support")
    early = await agent.fill((await agent.open(f"/console/charges/{kept['id']}")).link_to("reason=duplicate"))
    await ledger.refund(kept["id"], amount=500)

    assert "Only ZAR 14.99 is owed back" in Document((await early()).text).text
    page = await agent.open(f"/console/charges/{kept['id']}")
    assert "Refund the ZAR 14.99 owed" in page.text
    await agent.act(page.link_to("reason=duplicate"))
    assert (await ledger.settled(extra["id"]))["amount_refunded"] == 1499


async def test_a_hold_for_another_amount_is_a_line_and_a_chargeback_lowers_the_net(ledger, provider, visitor):
    await ledger.charge("stay-1", amount=100_000, customer="guest-1", email="ann@example.com", capture=False)
    paid = await ledger.charge("bill-1", amount=82_000, customer="guest-2", email="ann@example.com")
    await ledger.read("/v1/charges")
    agent = await visitor("agent-1", "support")
    assert "a temporary hold of ZAR 1,000.00 for stay-1" in (await agent.open(f"/console/charges/{paid['id']}")).text

    provider.play("open_chargeback", paid["provider_payment_id"])
    await ledger.do(f"/v1/charges/{paid['id']}/refresh", {})

    async def shows_the_loss():
        return (
            "Taken back by the bankZAR 820.00 NetZAR 0.00" in (await agent.open("/console/customer", id="guest-2")).text
        )

    await eventually(shows_the_loss)
