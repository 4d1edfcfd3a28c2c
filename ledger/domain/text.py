"""What may not enter the log, and how to take it out of text."""

import re
from urllib.parse import quote

from ledger.domain import ids

# This finds addresses in running text, and errs towards finding one. `emails` decides what is a usable address.
_PUNCTUATION = r"\s«»\u2010-\u206f\u3000-\u303f\uff0c"
_LOCAL = rf'[^()<>\[\]:;@\\,"/?{_PUNCTUATION}]'
_LABEL = rf"[^\x00-\x2c./:-@\[-^`{{-\x7f{_PUNCTUATION}]"
_AT_DOMAIN = rf"(?:@|%(?:25)?40)(?:(?:{_LABEL}++\.)+[^\W\d_]{_LABEL}*+|\[[\w.:]{{7,50}}\])"
# The look-behind starts a match only at the head of a word, which keeps the search linear.
_EMAIL = re.compile(rf'(?:(?<!{_LOCAL}){_LOCAL}+|"[^"\n]{{1,64}}"){_AT_DOMAIN}(?:{_LOCAL}*{_AT_DOMAIN})*')

# Digits in a run, or grouped as cards print them. A look-ahead, as a number that is no card can overlap one that is.
_CARD = re.compile(
    r"(?<![0-9])(?=([2-6][0-9]{12,18}|[2-6][0-9]{3}(?:(?:[\s.-][0-9]{4}){3}|[\s.-][0-9]{6}[\s.-][0-9]{4,5}))"
    r"(?![0-9])([\s.-][0-9]{3}(?![0-9]))?)"
)
_ISSUED = re.compile(r"2[2-7]\d{14}|3\d{13,18}|4\d{12}|[456]\d{15,18}")
_URL_PART = re.compile(r"[^/?&=#;]+")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def is_storable(text: str) -> bool:
    return not _UNSTORABLE.search(text)


def storable(text: str) -> str:
    """PostgreSQL's text holds neither NUL nor a lone surrogate."""
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def holds_email(text: str) -> bool:
    return _has_at_sign(text) and _EMAIL.search(text) is not None


def without_emails(text: str) -> str:
    return _EMAIL.sub("[email]", text) if _has_at_sign(text) else text


def url_without_emails(url: str) -> str:
    """Still leads to the same host, with the same parameters."""
    if not holds_email(url):
        return url
    origin = re.match(r"[^/]*(?://[^/?#]*)?", url)
    end = origin.end() if origin else 0
    return url[:end] + _URL_PART.sub(lambda part: _EMAIL.sub(quote("[email]"), part[0]), url[end:])


def masked(prose: str) -> str:
    """Without addresses and card numbers. The last four digits stay, so two long order numbers still differ."""
    prose, done, parts = without_emails(prose), 0, list[str]()
    for match in _CARD.finditer(prose):
        for number in (match[1], match[1] + (match[2] or "")):
            if match.start() >= done and _is_card_number(digits := re.sub(r"\D", "", number)):
                parts += prose[done : match.start()], f"[card {digits[-4:]}]"
                done = match.start() + len(number)
    return "".join(parts) + prose[done:]


def stored_name(ledger_id: str, name: str) -> str:
    """A name that holds an address is stored as a digest, which still tells it from every other."""
    return ids.derive("digest", ledger_id, name) if holds_email(name) else name


def stored_names(ledger_id: str, name: str) -> set[str]:
    """What to look a name up by. Format 1 stored it as it came."""
    return {name, stored_name(ledger_id, name)}


def looks_like_card_number(text: str) -> bool:
    if len(text) < 13:
        return False
    digits = re.sub(r"[\s.-]", "", text)
    return digits.isdigit() and 13 <= len(digits) <= 19


def _has_at_sign(text: str) -> bool:
    """Nearly all text has none, and costs no more than this."""
    return "@" in text or ("%" in text and "40" in text)


def _is_card_number(digits: str) -> bool:
    """It has an issuer's prefix and length, and passes the Luhn check."""
    total = sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return total % 10 == 0 and _ISSUED.fullmatch(digits) is not None
