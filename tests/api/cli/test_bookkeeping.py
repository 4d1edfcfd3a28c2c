import pytest

from api.cli.commands.bookkeeping import _minor_units
from ledger.domain.refusals import Refusal


def test_an_amount_with_two_readings_is_refused_with_both():
    with pytest.raises(Refusal, match=r"could be KWD 1 and 500 thousandths or KWD 1500\. Write 1\.500 or 1500\.000"):
        _minor_units("1,500", "KWD")


def test_a_programs_point_marks_the_decimals():
    assert (_minor_units("1.500", "KWD"), _minor_units("-12.50", "USD")) == (1500, -1250)
