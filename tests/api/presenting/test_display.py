import pytest

from api.presenting.display import amounts_meant
from ledger.domain.refusals import Refusal


@pytest.mark.parametrize("typed", ["1,500", "1.500"])
def test_three_decimals_that_could_be_thousands_have_both_readings(typed):
    assert amounts_meant("amount", typed, "KWD") == [1500, 1500000]


@pytest.mark.parametrize(("typed", "minor"), [("1,5", 1500), ("0.500", 500), ("1500.000", 1500000), ("-2", -2000)])
def test_any_other_amount_has_one_reading(typed, minor):
    assert amounts_meant("amount", typed, "KWD") == [minor]


@pytest.mark.parametrize("currency", ["USD", "JPY"])
@pytest.mark.parametrize("typed", ["1,500", "1.000", "1 500", "1,500.00", "1e3", "nan", ""])
def test_an_amount_with_a_separator_for_thousands_or_a_letter_is_refused(typed, currency):
    with pytest.raises(Refusal, match="no separator for thousands"):
        amounts_meant("amount", typed, currency)
