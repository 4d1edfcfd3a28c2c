import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.controls.requests import PauseRequest
from ledger.domain.refusals import Refusal
from ledger.domain.text import holds_email, masked, stored_name, url_without_emails
from ledger.payments.requests import Cancel, NewCharge, NewRefund, Resolution
from ledger.service.requests import parse
from tests.support.client import order

ADDRESSES = [
    "ann@example.com",
    "tom&ann@example.com",
    "a=b@example.com",
    "o'neil+shop@mail.example.co.za",
    "राम@उदाहरण.भारत",
    "सीता@example.com",
    "jörg@bücher.example",
    "ann@xn--bcher-kva.example",
    '"ann smith"@example.com',
    "ann..smith.@docomo.ne.jp",
    "ann@[192.0.2.1]",
    "ann@shop.test",
    "ann@office.local",
]


@pytest.mark.parametrize("address", ADDRESSES)
def test_an_address_that_mail_can_reach_is_taken_as_email_and_masked_elsewhere(address):
    assert parse(NewCharge, order(email=f" {address}\n")).email == address
    assert masked(f"For {address}, thanks. <{address}> “{address}”.") == "For [email], thanks. <[email]> “[email]”."


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.emails())
def test_whatever_email_takes_is_recognised_in_other_text(address):
    assert parse(NewCharge, order(email=address)).email == address
    assert holds_email(address) or address.partition("@")[0][-1] in "/?"


@pytest.mark.parametrize("blank", ["", "  ", None])
def test_an_empty_email_is_none(blank):
    assert parse(NewCharge, order(email=blank)).email is None


@pytest.mark.parametrize(
    "wrong",
    ["ann", "ann@", "@example.com", "ann@example", "a@b.com, c@d.com", "ann@example.com\r\nBcc: x", "a b@c.de", 7],
)
def test_what_is_no_address_is_refused_without_being_repeated(wrong):
    with pytest.raises(Refusal, match=r"^email: (must be an email address|must be a valid string)$"):
        parse(NewCharge, order(email=wrong))


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("a@example.com&b@example.com;c@example.com", "[email];[email]"),
        ("see https://shop.example/a?ann%40example.com", "see https://shop.example/a?[email]"),
        ("Card 4242424242424242.", "Card [card 4242]."),
        ("4242 4242 4242 4242 12/27", "[card 4242] 12/27"),
        ("4242 4242 4242 4242 123", "[card 4242] 123"),
        ("5001 5555-5555-5555-4444", "5001 [card 4444]"),
        ("amex 3782 822463 10005, visa4000056655665556", "amex [card 0005], visa[card 5556]"),
        ("6205 5000 0000 0000 004", "[card 0004]"),
    ],
)
def test_addresses_and_card_numbers_are_masked_in_prose(typed, stored):
    assert masked(typed) == masked(stored) == stored


@pytest.mark.parametrize(
    "harmless",
    ["2 @ 4.99", "3@1.50each", "left-pad@1.3.0", "@ann.smith", "50%40", "Order 4242424242424241", "20261229223005"],
)
def test_other_text_is_left_alone(harmless):
    assert masked(harmless) == stored_name("ldg_1", harmless) == harmless


@pytest.mark.parametrize(
    ("url", "stored"),
    [
        ("https://shop.example/done?email=ann@example.com&n=1", "https://shop.example/done?email=%5Bemail%5D&n=1"),
        ("https://shop.example/u/tom%26ann%40example.com/1", "https://shop.example/u/%5Bemail%5D/1"),
        ("shop://done?next=ann%2540example.com#top", "shop://done?next=%5Bemail%5D#top"),
        ("https://staging:pass@shop.example/@ann.smith", "https://staging:pass@shop.example/@ann.smith"),
    ],
)
def test_a_masked_url_leads_to_the_same_place(url, stored):
    assert url_without_emails(url) == stored


def test_every_field_of_free_text_is_masked_and_stays_within_its_limit():
    text, clean = "ann@example.com 4242424242424242", "[email] [card 4242]"
    charge = parse(NewCharge, order(description=text, metadata={"who": text, "full": "a@b.co " * 71}))

    assert (charge.description, charge.metadata["who"]) == (clean, "[email] 4242424242424242")
    assert len(charge.metadata["full"]) == 500
    assert parse(NewRefund, {"note": text}).note == clean
    for model, more in ((Cancel, {}), (Resolution, {"choice": "accept"}), (PauseRequest, {"scope": "all"})):
        assert parse(model, {"reason": text, **more}).reason == clean
