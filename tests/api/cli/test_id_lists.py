import pytest

from api.cli import id_lists
from ledger.domain.refusals import Refusal


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ch_1\n" + "," * (id_lists.MAX_LINE + 1), "over 16 MiB in line 2"),
        ("ch_" + "1" * 253, "over 255 characters in line 1"),
        ("ch_1,ch_2,ch_3", "over 2 ids"),
    ],
    ids=["line", "id", "count"],
)
def test_a_list_past_a_limit_is_refused_and_never_cut_short(tmp_path, monkeypatch, text, cause):
    monkeypatch.setattr(id_lists, "MAX_IDS", 2)
    (path := tmp_path / "ids").write_text(text)

    with pytest.raises(Refusal, match=cause):
        id_lists.ids_in(path)
