"""Which email addresses mail can go to. Only their form is checked: nothing is looked up."""

import re
from functools import lru_cache
from typing import NamedTuple

from ledger.domain.text import holds_email

_PLAIN = re.compile(r"[\w+-]+(?:\.[\w+-]+)*", re.ASCII)
_STRAY_DOTS = re.compile(r"^\.|\.\.|\.$")


class Mailbox(NamedTuple):
    """As a mail server is told it: the domain in ASCII, and the local part quoted if it must be."""

    local: str
    domain: str

    def __str__(self) -> str:
        return f"{self.local}@{self.domain}"


def mailbox(address: str) -> Mailbox:
    """Raises ValueError, with words that hold nothing of the address."""
    local, _, domain = address.rpartition("@")
    if _PLAIN.fullmatch(local):
        # The library takes longer than the rest of a charge, and nearly all addresses share a few domains.
        return Mailbox(local, _checked("a", domain).domain)
    # Some mobile carriers gave out such addresses, and take them when they are quoted.
    return _checked(f'"{local}"' if _STRAY_DOTS.search(local) and '"' not in local else local, domain)


@lru_cache(maxsize=4096)
def _checked(local: str, domain: str) -> Mailbox:
    import email_validator  # slow to load, and most commands meet no address

    # A shop's own server does deliver to `.local`, and its test orders use `.test`.
    email_validator.SPECIAL_USE_DOMAIN_NAMES.clear()
    try:
        valid = email_validator.validate_email(
            f"{local}@{domain}", check_deliverability=False, allow_quoted_local=True, allow_domain_literal=True
        )
    except email_validator.EmailNotValidError:
        valid = None
    # One that could not be recognised in other text could not be kept out of the log.
    if valid is None or not holds_email(f"a@{domain}"):
        raise ValueError("must be an email address")
    return Mailbox(valid.local_part, valid.ascii_domain)
