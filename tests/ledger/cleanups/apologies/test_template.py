from zoneinfo import ZoneInfo

import pytest

from api.presenting.display import money
from ledger.cleanups.apologies.settings import LetterStyle
from ledger.cleanups.apologies.template import BadTemplate, Line, Template
from tests.support.damage import FRIDAY

UTC = ZoneInfo("UTC")


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"Dear customer,\nsorry", "must begin with a line such as 'Subject: Sorry'"),
        (b"Subject: Sorry\n", "go on to the text"),
        (b"Subject: Sorry\n\nHello\n{% for %}", "line 4"),
        ("Subject: Désolé\n\nBonjour".encode("cp1252"), "UTF-8"),
        (b"Subject: Sorry\n\n{{ total + 1 }}", "cannot be filled in"),
        (b"Subject: Sorry\n\n{% include 'footer.txt' %}", "cannot be filled in"),
        pytest.param(b"Subject: Sorry\n\n" + b"x" * 65_536, "over 65,536 characters", id="long"),
        pytest.param(b"Subject: Sorry\n\n{{ " + b"(" * 5000, "nested too deeply", id="deep"),
        (None, "No such file"),
    ],
)
def test_a_bad_template_is_refused_with_its_cause(tmp_path, saved, cause):
    if saved:
        (tmp_path / "ours.txt").write_bytes(saved)
    with pytest.raises(BadTemplate, match=f"ONCELEDGER_APOLOGY_TEMPLATE: ours.txt .*{cause}"):
        Template(LetterStyle(tmp_path / "ours.txt", UTC, money)).fill([Line(100, "USD", FRIDAY)])
