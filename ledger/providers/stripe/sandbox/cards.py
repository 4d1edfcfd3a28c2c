"""What each payment-method name makes the sandbox do. One that is not listed succeeds, unless it looks real."""

import re
from dataclasses import dataclass
from typing import Literal

Mishap = Literal["slow", "answer_lost", "error_before", "error_after"]

SLOW_SECONDS = 3.0
# How long the sandbox takes over what a bank takes days to do.
LATER_SECONDS = 2.0
VOUCHER_SECONDS = 3 * 24 * 3600


@dataclass(frozen=True, slots=True)
class Behaviour:
    decline_code: str | None = None
    advice_code: str | None = None
    challenges: Literal["always", "when_present"] | None = None
    redirects: bool = False
    voucher: bool = False
    processes: bool = False
    # A bank debit is in the balance while it is pending. If it fails, the entry that takes it out has this source.
    debit: Literal["charge", "refund"] | None = None
    hold_seconds: float = 7 * 24 * 3600
    dispute: Literal["chargeback", "inquiry"] | None = None
    refunds: Literal["succeed", "fail", "fail_later", "pend"] = "succeed"
    on_confirm: Mishap | None = None
    on_refund: Mishap | None = None


_SUCCEEDS = Behaviour()
CARDS = {
    "chargeDeclined": Behaviour(decline_code="generic_decline"),
    "chargeDeclinedInsufficientFunds": Behaviour(decline_code="insufficient_funds", advice_code="try_again_later"),
    "chargeDeclinedExpiredCard": Behaviour(decline_code="expired_card", advice_code="confirm_card_data"),
    "chargeDeclinedLostCard": Behaviour(decline_code="lost_card", advice_code="do_not_try_again"),
    "chargeDeclinedStolenCard": Behaviour(decline_code="stolen_card", advice_code="do_not_try_again"),
    "authenticationRequired": Behaviour(challenges="always"),
    "threeDSecure2Required": Behaviour(challenges="always"),
    "authenticationRequiredOnSetup": Behaviour(challenges="when_present"),
    "paypal": Behaviour(challenges="when_present", redirects=True),
    "voucher": Behaviour(voucher=True),
    "processing": Behaviour(processes=True),
    "processingDeclined": Behaviour(processes=True, decline_code="generic_decline"),
    "bankDebit": Behaviour(processes=True, debit="charge"),
    "bankDebitFails": Behaviour(processes=True, debit="charge", decline_code="insufficient_funds"),
    "bankDebitReturned": Behaviour(processes=True, debit="refund", decline_code="insufficient_funds"),
    "holdExpires": Behaviour(hold_seconds=LATER_SECONDS),
    "createDispute": Behaviour(dispute="chargeback"),
    "createDisputeInquiry": Behaviour(dispute="inquiry"),
    "slow": Behaviour(on_confirm="slow"),
    "answerLost": Behaviour(on_confirm="answer_lost"),
    "stored500": Behaviour(on_confirm="error_before"),
    "stored500AfterCharging": Behaviour(on_confirm="error_after"),
    "refundFail": Behaviour(refunds="fail"),
    "refundFailLater": Behaviour(refunds="fail_later"),
    "pendingRefund": Behaviour(refunds="pend"),
    "refundAnswerLost": Behaviour(on_refund="answer_lost"),
    "refundStored500": Behaviour(on_refund="error_before"),
}


def looks_real(payment_method: str) -> bool:
    """Stripe's ids are a prefix and one long run of random letters and digits."""
    found = re.fullmatch(r"(?:pm|ctoken|card|src|tok|ba)_((?=.*\d)[A-Za-z0-9]{14,})", payment_method)
    return found is not None and found[1] not in CARDS


def settlement_currency(payment_method: str, currency: str) -> str | None:
    """Any card with the word `converted` in its name settles in dollars, or in euros if it paid in dollars."""
    return None if "converted" not in payment_method.split("_") else "eur" if currency == "usd" else "usd"


def behaviour(payment_method: str | None) -> Behaviour:
    """`pm_card_slow`, `pm_card_visa_slow`, `pm_card_slow_7` and `ctoken_slow` all name the slow card."""
    words = (payment_method or "").split("_")
    return next((CARDS[word] for word in words if word in CARDS), _SUCCEEDS)
