"""The lists on the command line."""

import csv
import io
import json


async def test_the_commands_print_the_lists_that_the_api_gives(ledger, cli):
    await ledger.charge("jan-1", payment_method="pm_card_chargeDeclinedInsufficientFunds")
    charge = await ledger.charge("jan-2", email="ann@example.com")
    refund = await ledger.refund(charge["id"], amount=1050)
    await ledger.refund(charge["id"], amount=1049)

    table = await cli("orders", "--prefix", "jan-", "--state", "unpaid")
    rows = await cli("refunds", "--currency", "zar", "--min-amount", "10.50", "--csv")
    lines = await cli("charges", "--changed-since", "0", "--jsonl")

    assert "Insufficient funds" in table.out and "jan-2" not in table.out
    assert table.out.endswith("1 order, for ZAR 49.99.\n")
    (row,) = csv.DictReader(io.StringIO(rows.out))
    assert (row["id"], row["amount"], row["actor"], row["email"]) == (refund["id"], "10.50", "admin", "ann@example.com")
    page = await ledger.read("/v1/charges", changed_since=0)
    assert [json.loads(line) | {"email": None} for line in lines.out.splitlines()] == [
        each | {"email": None} for each in page["data"]
    ]
    assert lines.err == f"2 charges at position {page['position']}, hash {page['hash']}.\n"


async def test_a_list_takes_its_own_filters_and_no_others(ledger, cli):
    first, second = await ledger.charge("jan-1"), await ledger.charge("jan-10")
    refunds = [(await ledger.refund(charge["id"], amount=1050))["id"] for charge in (first, second)]

    async def listed(*arguments):
        return [
            each.get("id") or each["reference"] for each in json.loads((await cli(*arguments, "--json")).out)["data"]
        ]

    assert await listed("orders", "--reference", "jan-1") == ["jan-1"]
    assert await listed("refunds", "--reference", "jan-1", "--actor", "admin") == refunds[:1]
    assert await listed("refunds", "--charge", second["id"]) == refunds[1:]
    assert await listed("refunds", "--actor", "someone-else") == []
    assert await listed("disputes", "--charge", first["id"]) == []
    assert (await cli("disputes", "--actor", "admin")).code == 2


async def test_a_variable_that_was_not_set_is_no_filter_and_no_sign_of_a_restore(ledger, cli):
    blank = await cli("orders", "--prefix", "", "--state", "unpaid")
    no_hash = await cli("charges", "--changed-since", "0", "--after-hash", "")

    assert (blank.code, no_hash.code) == (2, 2)
    assert "must not be blank" in blank.err and "64 hexadecimal digits" in no_hash.err
