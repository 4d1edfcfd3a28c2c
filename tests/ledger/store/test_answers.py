import json

import pytest

from ledger.store.answers import pack, unpack


@pytest.mark.parametrize("body", ["{}", json.dumps({"note": "~ü😀" * 5000}, ensure_ascii=False)])
def test_an_answer_comes_back_as_it_was(body):
    assert unpack(pack(body)) == body


def test_a_stored_answer_stays_readable():
    """A failure here means that the code must change, never the value."""
    stored = (
        "~OKwTZwQ4Q0oUZqaGhslJliZpJinJlqamiRbmJslmZoZmWBOLibGhAXkJxhCklQ5pBupCktINKNHEl2UWJ44mIMwEZGSma2ika2wQYmBmZWhs"
        "ZWyhZ2RoYmBqiCVh4VZaCwAKG86E"
    )
    answer = json.loads(unpack(stored))

    assert (answer["reference"], answer["amount"], answer["refunds"], len(answer)) == ("order-4310", 14310, [], 30)
    assert unpack('{"id":"from format 1"}') == '{"id":"from format 1"}'
