"""The client for Onceledger. Its public names are these, and `onceledger.testing.SandboxLedger`."""

from onceledger._clients import AsyncLedger, Ledger
from onceledger._errors import InvalidWebhook, LedgerError, NoAnswer, Refused
from onceledger._models import Charge, Dispute, Failure, Order, Refund
from onceledger._outcomes import Authorized, Mismatch, Outcome, Paid, Pending, Refunded, RequiresAction, Unpaid
from onceledger._webhooks import verify_webhook

__all__ = [
    "AsyncLedger",
    "Authorized",
    "Charge",
    "Dispute",
    "Failure",
    "InvalidWebhook",
    "Ledger",
    "LedgerError",
    "Mismatch",
    "NoAnswer",
    "Order",
    "Outcome",
    "Paid",
    "Pending",
    "Refund",
    "Refunded",
    "Refused",
    "RequiresAction",
    "Unpaid",
    "verify_webhook",
]
