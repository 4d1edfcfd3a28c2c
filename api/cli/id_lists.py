"""Reading a file of charges' ids. Ids are ASCII, so any list or export will do, whatever its columns and separators."""

import re
from functools import partial
from pathlib import Path

from ledger.domain.refusals import Refusal, invalid

MAX_LINE = 16 * 2**20
MAX_ID = 255
MAX_IDS = 1_000_000

# Asking for a digit passes over a heading such as `ch_id`.
_CHARGE_ID = re.compile(r"\b(?:chg|ch|py|pi)_[A-Za-z_]*\d\w*", re.ASCII)


def ids_in(path: Path) -> list[str]:
    def refusal(cause: str) -> Refusal:
        return invalid("--keep-ids-from", f"{path} {cause}")

    found: dict[str, None] = {}
    with path.open(encoding="ascii", errors="replace") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise refusal(f"has over {MAX_LINE >> 20} MiB in line {number}. Put each id on a line of its own")
            for match in _CHARGE_ID.finditer(line):
                found[match[0]] = None
                if len(match[0]) > MAX_ID:
                    raise refusal(f"has an id of over {MAX_ID} characters in line {number}")
                if len(found) > MAX_IDS:
                    raise refusal(f"has over {MAX_IDS:,} ids. Give only those of the plan's period")
    if not found:
        raise refusal("holds no id that begins chg_, ch_, py_ or pi_. Save it as UTF-8 text")
    return list(found)
