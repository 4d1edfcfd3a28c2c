import csv

import pytest

from tests.support.exports import write_export
from tests.support.processes import run_command

ORDER, CREATED = "order_id (metadata)", "Created date (UTC)"


@pytest.fixture
def export(tmp_path):
    again = {CREATED: "2026-03-20 16:40:31", "Amount Refunded": "9.99", "Customer Email": "buyer@example.com"}
    return write_export(
        tmp_path / "payments.csv",
        {ORDER: "=1+1\x1b[2J", **again},
        {ORDER: "=1+1\x1b[2J"},
        {"Status": "Failed"},
        {"Customer ID": "cus_2", "Mode": "Test"},
    )


async def test_a_file_is_reported_on_with_no_database(export, tmp_path):
    async def run(*arguments):
        return await run_command({"data_dir": tmp_path / "data"}, tmp_path, "duplicates", *arguments)

    for_people, for_programs = await run(export), (await run(export, "--json")).json()
    missing = await run("nowhere.csv")

    assert "Read 4 rows and skipped 1: 1 failed." in for_people.out
    assert "cus_1 buyer@example.com: ZAR 40.00 too much" in for_people.out
    assert "certain: same reference, same amount" in for_people.out
    assert "First at 2026-03-20 16:40:31 UTC" in for_people.out
    assert "\x1b" not in for_people.out
    (group,) = for_programs["data"]
    assert (group["keep"]["id"], [charge["id"] for charge in group["duplicates"]]) == ("ch_2", ["ch_1"])
    assert for_programs["totals"] == [{"currency": "ZAR", "confidence": "certain", "groups": 1, "excess": 4000}]
    assert (missing.code, missing.err) == (2, "Error: nowhere.csv: No such file or directory\n")
    assert not (tmp_path / "data").exists()


async def test_an_imported_file_gives_the_same_report_from_the_ledger(export, cli, ledger):
    imported = await cli("import", export)
    (line,) = csv.DictReader((await cli("duplicates", "--csv")).out.splitlines())

    assert "Imported 3 charges; 0 updated, 0 already known." in imported.out
    assert (line["provider_charge_id"], line["kept_provider_charge_id"], line["excess"]) == ("ch_1", "ch_2", "40.00")
    assert (line["reference"], line["email"]) == ("'=1+1\x1b[2J", "buyer@example.com")
    assert (await cli("duplicates", "--json")).json() == await ledger.read("/v1/duplicates")


async def test_live_payments_are_kept_out_of_a_test_ledger(cli, tmp_path):
    refused = await cli("import", write_export(tmp_path / "live.csv", {"Mode": "Live"}))

    assert refused.code == 2
    assert "holds live payments, and this is a test ledger" in refused.err


async def test_standard_input_is_read_when_asked_for_and_never_passed_over_in_silence(export, cli, ledger):
    # An amount that only a later row settles, so that the input is needed twice.
    text = export.read_text().replace("49.99", '"1,653"', 2)

    piped, bare = await cli("duplicates", "-", typed=text.encode()), await cli("duplicates", typed=text.encode())

    assert "ZAR 1,643.01 too much" in piped.out
    assert (bare.code, bare.out) == (2, "")
    assert "onceledger duplicates -" in bare.err
    assert "Imported 3 charges" in (await cli("import", "-", typed=text.encode())).out
