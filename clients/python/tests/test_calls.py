"""What the client makes of each kind of answer. These need no ledger."""

import httpx
import pytest

from onceledger import Ledger, NoAnswer, Refused


def problem(status, code):
    return httpx.Response(status, json={"type": f"urn:onceledger:problem:{code}", "code": code, "detail": "Why."})


def answering(*answers, timeout=20):
    requests, left = [], iter(answers)

    def answer(request):
        requests.append(request)
        if isinstance(response := next(left), Exception):
            raise response
        return response

    return Ledger(
        "http://127.0.0.1/behind/proxy", "key", timeout=timeout, transport=httpx.MockTransport(answer)
    ), requests


@pytest.mark.parametrize(
    "trouble",
    [
        httpx.ConnectError(""),
        httpx.ReadTimeout(""),
        httpx.Response(502, text="<html>"),
        httpx.Response(429),
        problem(503, "overloaded"),
        problem(409, "catching_up"),
    ],
)
def test_a_command_is_sent_again_unchanged_after_passing_trouble(trouble):
    ledger, requests = answering(trouble, problem(409, "charge_not_capturable"))

    with pytest.raises(Refused, match="charge_not_capturable: Why"):
        ledger.capture("chg_1", 100)

    first, second = ((each.url.path, each.headers["Idempotency-Key"], each.content) for each in requests)
    assert first == second
    assert first[0] == "/behind/proxy/v1/charges/chg_1/capture"


@pytest.mark.parametrize(
    "answers",
    [
        [httpx.Response(200, text="<html>")],
        [httpx.Response(200, json={})],
        [httpx.Response(404, json={"code": "not_found", "detail": "A proxy's"})],
        [httpx.Response(301, headers={"Location": "/elsewhere"})],
        [httpx.ReadTimeout(""), problem(401, "unauthenticated")],
    ],
)
def test_only_the_ledgers_own_verdict_counts_as_a_refusal(answers):
    with pytest.raises(NoAnswer):
        answering(*answers)[0].capture("chg_1", 100)


def test_nothing_is_charged_while_a_restored_ledger_catches_up():
    ledger, requests = answering(problem(409, "catching_up"), timeout=0)

    with pytest.raises(NoAnswer, match="catching_up"):
        ledger.pay("order-1", 4999, "ZAR", customer="c-42", payment_method="pm_card_visa")

    assert [request.method for request in requests] == ["GET"]


def test_a_list_that_does_not_move_on_is_an_error():
    ledger, _ = answering(*(httpx.Response(200, json={"data": [], "next_cursor": "same"}) for _ in range(2)))

    with pytest.raises(NoAnswer, match="does not move on"):
        list(ledger.charges())


def test_a_list_that_is_behind_the_log_is_waited_for_and_never_passed_on():
    def page(stale):
        return httpx.Response(200, json={"data": [], "next_cursor": None, "stale": stale})

    ledger, requests = answering(page(True), page(False))

    assert (list(ledger.orders(state="unpaid")), len(requests)) == ([], 2)
    with pytest.raises(NoAnswer, match="behind"):
        list(answering(page(True), timeout=0)[0].orders(state="unpaid"))


@pytest.mark.parametrize(("url", "key"), [("localhost:8000", "key"), ("http://127.0.0.1", " "), ("http://a", "k\ney")])
def test_a_bad_address_or_key_is_refused_at_once(url, key):
    with pytest.raises(ValueError, match=r"URL|API key"):
        Ledger(url, key)
