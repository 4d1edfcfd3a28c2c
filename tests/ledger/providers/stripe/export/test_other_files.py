"""Workbooks, copies of the API's objects, and files that are no export of payments."""

import gzip
import zipfile
from datetime import date, timedelta

import pytest
from openpyxl import Workbook

from ledger.providers.stripe.export.reader import Export
from tests.ledger.providers.stripe.export.test_export_files import CREATED, ORDER, complaint, read
from tests.support.exports import FRIDAY, USUAL, write_export

API = "id,created,amount,amount_refunded,currency,status,customer,invoice,metadata.order_id,livemode"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "payments"


def workbook(path, **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for cells in rows:
            sheet.append(list(cells))
    book.save(path)
    return path


def test_a_workbook_reads_as_its_csv_does_whatever_types_its_cells_have(path, tmp_path):
    made = FRIDAY.replace(tzinfo=None)
    typed = [
        {CREATED: made - timedelta(milliseconds=2), "Amount": 49.99, "Captured": True, ORDER: 1042},
        {"id": "ch_2", CREATED: made.replace(hour=0, minute=0), "Amount": 1.653, "Currency": "kwd"},
    ]
    as_text = {ORDER: "1042"}, {CREATED: "2026-03-20 00:00", "Amount": "1.653", "Currency": "kwd"}
    workbook(path, Notes=[["For the auditor"]], March=[["Payments"], [], USUAL, *((USUAL | t).values() for t in typed)])

    assert read(path) == read(write_export(tmp_path / "payments.csv", *as_text))


def test_a_workbook_with_payments_on_several_sheets_names_them(path):
    rows = [USUAL, USUAL.values()]

    assert "'March', 'April'" in complaint(workbook(path, March=rows, April=rows))


@pytest.mark.parametrize(
    ("cell", "cause"), [({CREATED: date(2026, 3, 20)}, "time of day"), ({ORDER: 1.2345678901234567e18}, "rounded")]
)
def test_a_cell_that_the_workbook_has_rounded_is_refused(path, cell, cause):
    assert cause in complaint(workbook(path, March=[USUAL, (USUAL | cell).values()]))


def test_a_workbook_that_is_cut_short_says_so(path):
    path.write_bytes(workbook(path, March=[USUAL, USUAL.values()]).read_bytes()[:900])

    assert "cut short" in complaint(path)


def test_the_apis_fields_are_read_in_stripes_own_minor_units(path):
    path.write_text(
        f"{API}\nch_1,1774024800,4999,999,usd,succeeded,cus_1,in_1,7,true\nch_2,1774024800,500,0,isk,succeeded,,,,true"
    )
    export = Export(path)

    dollars, kronur = export.charges()

    assert dollars[:8] == ("ch_1", FRIDAY, 4999, "USD", 999, "7", None, "cus_1")
    assert (dollars.invoice, kronur.amount, export.modes) == ("in_1", 5, {"live"})
    assert "--amounts major" in export.cautions[0]


@pytest.mark.parametrize(
    ("header", "amount", "status"),
    [
        (API.replace("created", "Created (UTC)").replace("livemode", "x"), "4999", "succeeded"),
        (API.replace("created", "Created (UTC)").title(), "4999", "succeeded"),
        (API.replace("livemode", "x"), "4999", "succeeded"),
        (API, "4999.00", "succeeded"),
        (API, "4999", "Paid"),
    ],
)
def test_a_unit_in_doubt_is_a_question(path, header, amount, status):
    path.write_text(f"{header}\nch_1,2026-03-20 16:40:00,{amount},0,usd,{status},,,,false")

    assert "--amounts minor or --amounts major" in complaint(path)
    assert [read(path, unit=unit)[0].amount for unit in ("minor", "major")] == [4999, 499900]


def test_one_amount_with_cents_settles_the_unit(path):
    path.write_text(f"{API}\nch_1,1774024800,40,0,usd,succeeded,,,,false\nch_2,1774024800,7.5,0,usd,succeeded,,,,false")

    assert [charge.amount for charge in read(path)] == [4000, 750]
    assert "line 3" in complaint(path, unit="minor")


@pytest.mark.parametrize(("refunded", "left"), [(0, 600), (100, 500), (400, 600), (1000, 0)])
def test_a_hold_captured_in_part_leaves_no_more_than_was_taken(path, refunded, left):
    path.write_text(f"{API},amount_captured\nch_1,1774024800,1000,{refunded},usd,succeeded,,,,false,600")

    assert read(path)[0].left == left


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("id,Type,Source,Amount,Net,Currency,Created (UTC)\n", "Stripe's balance history"),
        ("Report\nbalance_transaction_id;created_utc;gross;reporting_category\n", "Stripe's balance report"),
        ("id,Amount,Created (UTC),Currency,Status\npo_1,5.00,2026-03-20 16:40,usd,in_transit\n", "export of payouts"),
        ("id,Amount,Created (UTC),Currency,Status\nre_1,5.00,2026-03-20 16:40,usd,failed\n", "export of refunds"),
        ("Date,Time,TimeZone,Gross,From Email Address,Transaction ID\n", "from PayPal"),
        ("Psp Reference,Merchant Reference,Amount\n", "from Adyen"),
        ("%PDF-1.7\n", "a PDF"),
    ],
)
def test_another_export_is_named_with_the_one_to_take(path, text, named):
    path.write_text(text)

    assert named in complaint(path)
    assert "Payments, and choose Export" in complaint(path)


def test_an_archive_is_named(path):
    path.write_bytes(gzip.compress(write_export(path, {}).read_bytes()))
    assert complaint(path) == " is a gzip archive. Unpack it, and give the CSV file inside."
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("payments.csv", "id")
    assert "a zip archive" in complaint(path)


def test_an_empty_file_is_named(path):
    path.write_text("")
    assert complaint(path) == " is empty."


def test_a_vast_header_is_refused(path):
    write_export(path, {f"key {number} (metadata)": "" for number in range(100_000)})
    assert "more than 16,384 columns" in complaint(path)


@pytest.mark.parametrize("lenient", [True, False])
def test_a_header_that_cannot_be_read_points_to_the_encoding(path, lenient):
    write_export(path, {}, encoding="utf-16")

    assert "--encoding utf-16" in complaint(path, lenient=lenient)
    assert read(path, encoding="utf-16")[0].id == "ch_1"


def test_with_no_reference_in_any_row_the_filled_columns_that_may_hold_one_are_named(path):
    write_export(path, {ORDER: "0", "Invoice Number": ""}, {"Client Reference ID": "A-1", "Statement Descriptor": "X"})
    export, named = Export(path), Export(path, reference_column="client reference id")

    assert [charge.reference for charge in (*export.charges(), *named.charges())] == ["0", None, None, "A-1"]
    assert export.cautions == [
        "No row has a reference, so orders cannot be told apart. "
        "These columns may hold one: Client Reference ID. Name it with --reference-column."
    ]
    assert named.cautions == []


def test_an_order_number_that_a_spreadsheet_formatted_is_restored_if_it_can_only_be_that(path):
    export = Export(write_export(path, {ORDER: "1\xa0042"}, {ORDER: "1043.0"}))

    assert [charge.reference for charge in export.charges()] == ["1042", "1043.0"]
    assert "'1043.0'" in export.cautions[0]
