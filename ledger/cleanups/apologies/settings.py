"""What the shop has chosen about its apologies. Apart from the rest, which loads Jinja and the mail client."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo


class MailSettings(NamedTuple):
    smtp_url: str
    sender: str
    timeout_seconds: float


class LetterStyle(NamedTuple):
    template: Path | None  # None for apology.txt
    zone: ZoneInfo
    money: Callable[[int, str], str]  # writes an amount in its currency
