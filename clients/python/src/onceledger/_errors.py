"""What the client raises. A decline is an outcome, and no error."""

from typing import Any


class LedgerError(Exception):
    """The base of the client's errors."""


class Refused(LedgerError):
    """The ledger turned the request away. Branch on `code`; `problem` is its whole answer."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem)
        self.problem = problem
        self.code: str = problem["code"]

    def __str__(self) -> str:
        return f"{self.code}: {self.problem['detail']}"


class NoAnswer(LedgerError):
    """The outcome is unknown, and money may have moved. Making the same call again is safe."""


class InvalidWebhook(LedgerError):
    """The signature is missing, wrong, or over five minutes old."""
