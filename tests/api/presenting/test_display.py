import pytest

from api.presenting.display import amounts_meant, parse_amount
from ledger.domain.refusals import Refusal


@pytest.mark.parametrize("typed", ["1,500", "1.500"])
def test_three_decimals_that_could_be_thousands_have_both_readings(typed):
    assert amounts_meant("amount", typed, "KWD") == [1500, 1500000]


def test_where_nobody_can_be_asked_the_refusal_spells_each_reading_so_that_it_is_taken():
    with pytest.raises(Refusal, match=r"Write 01\.234 or 1234\b"):
        parse_amount("amount", "1.234", "KWD")

    assert [parse_amount("amount", typed, "KWD") for typed in ("01.234", "1234")] == [1234, 1234000]


@pytest.mark.parametrize(("typed", "minor"), [("1,5", 1500), ("0.500", 500), ("1500.000", 1500000), ("-2", -2000)])
def test_any_other_amount_has_one_reading(typed, minor):
    assert amounts_meant("amount", typed, "KWD") == [minor]


@pytest.mark.parametrize("currency", ["USD", "JPY"])
@pytest.mark.parametrize("typed", ["1,500", "1.000", "1 500", "1,500.00", "1e3", "nan", ""])
def test_an_amount_with_a_separator_for_thousands_or_a_letter_is_refused(typed, currency):
    with pytest.raises(Refusal, match="no separator for thousands"):
        amounts_meant("amount", typed, currency)
