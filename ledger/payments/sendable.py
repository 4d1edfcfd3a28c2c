"""Terms that the provider would refuse, caught before a charge is accepted.

These are checked as a charge is decided and not as its request is parsed, so that a key which was answered under
looser rules still gets its stored answer.
"""

import re
import unicodedata

from ledger.domain.refusals import invalid
from ledger.domain.values import Terms

_SCHEME_AND_HOST = re.compile(r".*?://[^/?#]*")


def require_sendable(terms: Terms) -> None:
    if suffix := terms.statement_descriptor_suffix:
        if not re.search("[A-Za-z]", suffix):
            raise invalid("statement_descriptor_suffix", "must hold at least one letter from A to Z")
        if not all(letter.isascii() or unicodedata.name(letter, "").startswith("LATIN") for letter in suffix):
            raise invalid("statement_descriptor_suffix", "must be in Latin letters, with ASCII digits and signs")
    if (origin := _SCHEME_AND_HOST.match(terms.return_url or "")) and not origin[0].isascii():
        raise invalid("return_url", "must give its host in ASCII, such as xn--mnchen-3ya.example")
