"""What may not enter the log, and how to take it out of text that we did not write."""

import re

# The look-behind starts a match only at the head of a word, which keeps the search linear.
EMAIL_ADDRESS = re.compile(r"(?<![\w.+'%-])[\w.+'%-]+@[\w-]+(?:\.[\w-]+)+")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def is_storable(text: str) -> bool:
    return not _UNSTORABLE.search(text)


def storable(text: str) -> str:
    """PostgreSQL's text holds neither NUL nor a lone surrogate."""
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def without_emails(text: str) -> str:
    return EMAIL_ADDRESS.sub("[email]", text) if "@" in text else text


def looks_like_card_number(text: str) -> bool:
    if len(text) < 13:
        return False
    digits = re.sub(r"[\s.-]", "", text)
    return digits.isdigit() and 13 <= len(digits) <= 19
