from datetime import UTC, datetime

import pytest

from ledger.domain.observe.export_rows import ExportedCharge
from ledger.domain.refusals import Refusal
from ledger.providers.stripe.export.reader import Export
from tests.support.exports import FRIDAY, write_export

CREATED = "Created date (UTC)"
ORDER = "order_id (metadata)"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "payments.csv"


def read(path, **options):
    return list(Export(path, **options).charges())


def complaint(path, **options):
    with pytest.raises(Refusal) as refused:
        read(path, **options)
    return refused.value.detail.removeprefix(str(path))


def test_a_wide_row_is_read_by_name_and_names_and_addresses_are_left_behind(path):
    cells = {
        "Amount Refunded": "9.99",
        "Refunded date (UTC)": "2026-03-21 08:00",
        "Description": "Tea for buyer@example.com",
        "Customer Email": "Buyer@example.com",
        "Card Name": "A Buyer",
        "Card Address Line1": "1 Main Road",
        "Converted Amount": "2.71",
        "Converted Currency": "usd",
        "Card ID": "pm_1",
        "Card Last4": "42",
        "Card Brand": "Visa",
        "Card Fingerprint": "f1",
        "PaymentIntent ID": "pi_1",
        "Disputed Amount": "40.00",
        "Dispute Status": "Under review",
        ORDER: "order-1",
    }

    assert read(write_export(path, cells)) == [
        ExportedCharge(
            *("ch_1", FRIDAY, 4999, "ZAR"),
            refunded=999,
            reference="order-1",
            description="Tea for [email]",
            provider_customer="cus_1",
            email="Buyer@example.com",
            fingerprint="f1",
            disputed=4000,
            dispute_status="under_review",
            payment_id="pi_1",
            payment_method="pm_1",
            brand="visa",
            last4="0042",
            refunded_at=datetime(2026, 3, 21, 8, tzinfo=UTC),
        )
    ]


SAVED_AGAIN = {
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "a byte-order mark": lambda text: "\ufeff" + text,
    "a title and empty rows": lambda text: "Payments, March\n\n" + text.replace("\n", "\n,,,\n\n"),
    "padding": lambda text: text.replace(",", " , ").replace("\n", ",,\n"),
    "letter case": lambda text: text.replace("Amount", "AMOUNT").replace("true", "TRUE").replace("Paid", "paid"),
    "the older date column": lambda text: text.replace(CREATED, "Created (UTC)"),
    "a header repeated below": lambda text: text + text.splitlines()[0],
    "a word for nothing": lambda text: text.replace(",,", ",N/A,"),
}


@pytest.mark.parametrize("save", SAVED_AGAIN.values(), ids=SAVED_AGAIN)
def test_a_file_saved_again_reads_the_same(path, save):
    clean = read(write_export(path, {ORDER: "order-1"}, {"Description": "Crème"}))
    path.write_text(save(path.read_text(encoding="utf-8")), encoding="utf-8")

    assert read(path) == clean


@pytest.mark.parametrize(
    ("currency", "texts", "amounts"),
    [
        ("usd", ["40", "7.14", "7.1", "104,13", "1,653.75", "1.653,75"], [4000, 714, 710, 10413, 165375, 165375]),
        ("usd", ["1 653,75", "$1,653.75", "1'653.75", "1,000,000", ".50"], [165375, 165375, 165375, 10**8, 50]),
        ("inr", ["1,00,000.50", "1,000.00", "1\u202f653,5"], [10_000_050, 100_000, 165_350]),
        ("usd", ["1,653", "7.14"], [165300, 714]),
        ("usd", ["1.653", "7,14"], [165300, 714]),
        ("jpy", ["1999", "1,999", "1999.00"], [1999, 1999, 1999]),
        ("jpy", ["1,999"], [1999]),
        ("kwd", ["1.650", "2"], [1650, 2000]),
        ("kwd", ["1,650", "0,500"], [1650, 500]),
    ],
)
def test_amounts_are_major_units_in_any_usual_notation(path, currency, texts, amounts):
    write_export(path, *({"Amount": text, "Amount Refunded": "0", "Currency": currency} for text in texts))

    assert [charge.amount for charge in read(path)] == amounts


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-20 16:40",
        "2026-03-20T16:40:00Z",
        "2026-03-20T18:40:00.000+02:00",
        "2026-03-20 13:10:00-03:30",
        "2026/3/20 16:40",
        "20/03/2026 16:40",
        "3/20/26 4:40 PM",
        "20.03.2026 16:40:00",
        "20-Mar-26 16:40",
        "Mar 20, 2026, 4:40 pm",
        "March 20th 2026 at 11:40 A.M. -0500",
        "46101.6944444444",
    ],
)
def test_a_time_is_read_in_any_usual_spelling(path, text):
    assert read(write_export(path, {CREATED: text}))[0].created_at == FRIDAY


@pytest.mark.parametrize(
    ("days", "order", "months"),
    [
        (["09/12/2016", "13/12/2016"], None, [12, 12]),
        (["09/12/2016", "12/13/2016"], None, [9, 12]),
        (["09/12/2016"], "mdy", [9]),
        (["2016/09/12", "12-Sep-16"], "dmy", [9, 9]),
    ],
)
def test_day_and_month_are_settled_once_by_any_row_or_else_by_the_option(path, days, order, months):
    write_export(path, *({CREATED: f"{day} 12:05 AM"} for day in days))

    made = [charge.created_at for charge in read(path, date_order=order)]

    assert [(moment.month, moment.hour) for moment in made] == [(month, 0) for month in months]


def test_a_day_that_nothing_settles_asks_for_the_option(path):
    assert "--date-order dmy" in complaint(write_export(path, {CREATED: "09/12/2016 12:05"}))


@pytest.mark.parametrize(("first", "second", "order"), [("13/12", "12/13", "dmy"), ("12/13", "13/12", "mdy")])
def test_a_day_in_the_other_order_is_refused_and_not_swapped(path, first, second, order):
    write_export(path, {CREATED: f"{first}/2016 12:05"}, {CREATED: f"{second}/2016 12:05"})

    assert complaint(path).startswith(", line 3") and f"{order} order" in complaint(path)


def test_rows_that_are_no_charges_are_counted_by_reason(path):
    write_export(
        path,
        {"Status": "Failed", "Captured": "false"},
        {"Status": "Failed"},
        {"Captured": "false"},
        {"Status": "Pending"},
        {"id": "", "Status": "requires_payment_method"},
        {"id": "", "Status": "canceled"},
        {},
        {"Captured": "false", "Amount Refunded": "49.99"},
    )
    export = Export(path)

    assert {c.id: c.state for c in export.charges()} == {
        "ch_3": "authorized",
        "ch_4": "processing",
        "ch_7": "succeeded",
    }
    assert export.rows == 8
    assert export.skipped == {"failed": 2, "not captured": 2, "pending": 1, "incomplete": 1, "canceled": 1}


def test_the_reference_is_the_order_else_the_invoice_unless_a_column_is_named(path):
    write_export(path, {ORDER: "order-1", "Invoice ID": "in_1", "cart (metadata)": "cart-1"}, {"Invoice ID": "in_2"})

    assert [(charge.reference, charge.invoice) for charge in read(path)] == [("order-1", "in_1"), ("in_2", "in_2")]
    assert [charge.reference for charge in read(path, reference_column="Cart")] == ["cart-1", None]
    assert "no column 'basket'" in complaint(path, reference_column="basket")


def test_without_the_columns_the_status_says_what_went_back_and_the_lack_is_mentioned(path):
    write_export(path, {"Status": "Refunded"}, {"Status": "Disputed"}, {ORDER: "1"}, without=["Amount Refunded"])
    export = Export(path)

    assert [charge.left for charge in export.charges()] == [0, 0, 4999]
    assert export.cautions == ["There is no Amount Refunded column, so partial refunds are not seen."]


@pytest.mark.parametrize(
    ("column", "text", "cause"),
    [
        ("Amount", "12.345", "too many decimals for ZAR"),
        ("Amount", "1234.567", "too many decimals for ZAR"),
        ("Amount", "-5.00", "not an amount"),
        ("Amount", "1,2,3", "not an amount"),
        ("Amount", "12,34.50", "not an amount"),
        ("Amount", "1." + "0" * 40 + "1", "too many decimals for ZAR"),
        ("Amount", "", "not an amount"),
        ("Amount", "9" * 11, "more than a card"),
        ("Amount", "9" * 5000, "not an amount"),
        ("Amount Refunded", "50.00", "more than the amount"),
        ("Currency", "rand", "ISO 4217"),
        (CREATED, "2026-03-20", "time of day"),
        (CREATED, "2026-02-30 10:00:00", "not a date"),
        (CREATED, "2026-03-20 25:00:00", "time of day"),
        (CREATED, "Mar 20 16:40", "not a date"),
        (CREATED, "2026-03-20 16:40 EST", "time of day"),
        ("Status", "Payé", "Paid or Failed"),
        ("Captured", "perhaps", "neither true nor false"),
        ("id", "txn_1", "not the id of a Stripe charge"),
        ("id", "ch_\0", "NUL"),
        ("Customer ID", "buyer@example.com", "email address"),
        (ORDER, "1.23457E+15", "spreadsheet has rounded"),
        (ORDER, "x" * 256, "at most 255"),
        ("Dispute Status", "brewing", "needs_response"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_cell_is_named_by_line_and_column(path, column, text, cause):
    write_export(path, {"Description": "two\nlines"}, {"Description": "two\nmore", column: text})

    message = complaint(path)

    assert message.startswith(f", line 4, column {column}: ")
    assert cause in message


def test_a_separator_that_could_be_either_is_settled_by_the_option(path):
    write_export(path, {"Amount": "1,653", "Amount Refunded": "0"})

    assert "--decimal-mark" in complaint(path)
    assert read(path, decimal_mark=".")[0].amount == 165300


def test_a_file_that_is_cut_short_says_where(path):
    whole = write_export(path, {ORDER: "order-1"}).read_text()
    path.write_text(whole[: whole.index("cus_1")])

    assert complaint(path) == ", line 2, column Customer Email: is missing: the row ends early."


def test_a_stray_quote_is_named(path):
    path.write_text(write_export(path, {}).read_text().replace("Paid", '"Paid'))

    assert "stray quote" in complaint(path)


def test_missing_columns_are_named(path):
    write_export(path, {}, without=["Amount", "Status", "Captured"])

    assert "Missing columns: Amount, Status or Captured." in complaint(path)


def test_another_encoding_is_asked_for_except_by_a_report_which_can_do_without(path):
    write_export(path, {"Description": "Crème"}, encoding="cp1252")

    assert "--encoding cp1252" in complaint(path)
    assert read(path, encoding="cp1252")[0].description == "Crème"
    assert read(path, lenient=True)[0].description == r"Cr\xe8me"
