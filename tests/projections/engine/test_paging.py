import base64
from datetime import UTC, datetime

import pytest

from ledger.domain.refusals import Refusal
from projections.engine.paging import cut_page, decode_cursor

KEY = (datetime(2026, 6, 18, 16, 31, 20, 1, UTC), "chg é/1", 2**63 - 1)


def test_a_cursor_holds_the_key_of_the_last_item_shown():
    page, cursor = cut_page([KEY, "more"], 1, lambda item: item)

    assert (page, decode_cursor(cursor, datetime, str, int)) == ([KEY], KEY)


def test_a_last_page_that_is_full_has_no_cursor():
    assert cut_page([KEY], 1, lambda item: item) == ([KEY], None)


@pytest.mark.parametrize(
    "content",
    [
        b"\xff",
        b"7",
        b'["2026-06-18T00:00:00Z", "a"]',
        b'["2026-06-18T00:00:00", "a", 1]',
        b'["2026-06-18T00:00:00Z", "\\u0000", 1]',
        b'["2026-06-18T00:00:00Z", "\\ud800", 1]',
        b'["2026-06-18T00:00:00Z", "a", 9223372036854775808]',
    ],
)
def test_a_cursor_that_no_page_gave_is_refused(content):
    with pytest.raises(Refusal, match="next_cursor"):
        decode_cursor(base64.urlsafe_b64encode(content).decode(), datetime, str, int)
