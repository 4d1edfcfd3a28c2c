"""The ledger that release 0.1.0 wrote, with its provider's books and the answers that it gave."""

import json
import subprocess
from pathlib import Path

from ledger.embedded.programs import find_programs

FOLDER = Path(__file__).with_name("0.1.0")
WRONG_BOOKS = FOLDER / "wrong_books"
ANSWERS = json.loads((FOLDER / "answers.json").read_text("utf-8"))
CHARGES = [answer for path, answer in ANSWERS["reads"].items() if path.startswith("/v1/charges/")]
IDS = {charge["reference"]: charge["id"] for charge in CHARGES}

# A release may append when it first starts.
_MAY_MOVE = {"generated_at", "stale", "position", "next_cursor"}


def load_dump(url, folder=FOLDER):
    """Into an empty database, which is then as 0.1.0 left it: not migrated."""
    options = ("--single-transaction", "--no-owner", f"--dbname={url}")
    subprocess.run([find_programs(None) / "pg_restore", *options, folder / "ledger.dump"], check=True)


def load_provider(provider, folder=FOLDER):
    for line in (folder / "provider.jsonl").read_bytes().splitlines():
        provider.books.objects.put(json.loads(line))


def losses(old, new, where=""):
    """An answer may gain fields. It may not lose or change one."""
    if isinstance(old, dict) and isinstance(new, dict):
        names = old.keys() - _MAY_MOVE
        return [loss for name in names for loss in losses(old[name], new.get(name, "nothing"), f"{where} {name}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [loss for pair in zip(old, new, strict=True) for loss in losses(*pair, where)]
    return [] if old == new else [f"{where}: was {old}, is {new}"]
