from datetime import date

import pytest

from projections.charges.query_parsing import amounts_in, days_in

TODAY = date(2026, 12, 25)


@pytest.mark.parametrize(
    ("typed", "minor"),
    [
        *((typed, 1999) for typed in ("19.99", "19,99", "R 19.99", "r19,99", "ZAR 19.99", "19.99 zar", "-R19.99")),
        *((typed, 1999) for typed in ("$19.99", "19,99 €", "19. 99", "019.99")),
        *((typed, 129950) for typed in ("1299.5", "1,299.50", "1.299,50", "1 299,50", "R 1'299.50")),
        *((typed, 129900) for typed in ("1299", "1,299", "1.299", "1 299")),
        ("1,23,456.00", 12345600),
        (".50", 50),
    ],
)
def test_an_amount_is_read_as_people_type_it(typed, minor):
    assert amounts_in(typed, ["ZAR"]) == {(minor, "ZAR")}


@pytest.mark.parametrize("typed", ["0", "19.999.1", "4242 19.99", "19 99", "abc 19.99", "c-42", "9" * 13, "٣", "1e5"])
def test_other_text_is_no_amount(typed):
    assert amounts_in(typed, ["ZAR"]) == set()


def test_an_amount_is_scaled_for_each_currency_that_could_hold_it():
    currencies = ["JPY", "KWD", "USD"]

    assert amounts_in("20", currencies) == {(20, "JPY"), (20000, "KWD"), (2000, "USD")}
    assert amounts_in("19.99", currencies) == {(19990, "KWD"), (1999, "USD")}
    assert amounts_in("1.250 KWD", currencies) == {(1250, "KWD"), (1250000, "KWD")}


@pytest.mark.parametrize(
    ("typed", "days"),
    [
        *((typed, ["2026-12-18"]) for typed in ("2026-12-18", "2026/12/18", "18.12.2026", "12/18/2026", "18/12/26")),
        *((typed, ["2026-12-18"]) for typed in ("18 Dec", "dec 18", "18th December 2026", "Dec 18, 2026")),
        ("03/04/2026", ["2026-03-04", "2026-04-03"]),
        ("31 Dec", ["2025-12-31"]),
        ("29 Feb", ["2024-02-29"]),
        ("Yesterday", ["2026-12-24"]),
        *((typed, []) for typed in ("19.12", "2026-13-40", "5 12 2026", "12.05 2026", "0001-01-01", "18 Dec 4242")),
        *((typed, []) for typed in ("mon 12", "dec 18 20", "31 Feb", "2026-13-01", "00/12/18")),
        ("2026/03/04", ["2026-03-04"]),
    ],
)
def test_a_day_is_read_in_every_way_that_it_could_be_meant(typed, days):
    assert sorted(map(str, days_in(typed, TODAY))) == days
