"""What an audit can find wrong."""

from typing import Literal

Check = Literal["chain", "checkpoints", "rules", "keys", "projections"]


class Fault(Exception):
    """`position` is the first at which the log is known to be wrong, or None if the fault lies outside the log."""

    def __init__(self, check: Check, position: int | None, detail: str) -> None:
        super().__init__(detail if position is None else f"Position {position}: {detail}")
        self.check = check
        self.position = position
        self.detail = detail
