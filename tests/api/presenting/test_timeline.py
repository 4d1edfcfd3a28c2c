from tests.api.console.conftest import visitor  # noqa: F401
from tests.support.running import LONG_AGO, reconciled


async def test_a_charges_trail_shows_its_own_fees_once_they_are_booked(ledger, provider, play, visitor, cli):  # noqa: F811
    charge, agent = await ledger.charge(), await visitor("agent-1", "support")
    await ledger.charge("another", amount=100_000)
    await play("open_chargeback", charge)
    assert "a fee" not in (await agent.open(f"/console/charges/{charge['id']}")).text

    await reconciled(ledger, start=LONG_AGO, adopt=True)
    sale, _, dispute = (
        entry["fee"] for entry in sorted(provider.all("balance_transaction"), key=lambda e: e["created"])
    )
    await ledger.read("/v1/balances")
    page, shown = await agent.open(f"/console/charges/{charge['id']}"), await cli("show", charge["provider_charge_id"])

    for text in (page.text, shown.out):
        assert f"The provider took a fee of ZAR {sale / 100:.2f} for the charge." in text
        assert f"The provider took a fee of ZAR {dispute / 100:.2f} for the dispute." in text
        assert text.count("a fee") == 2
