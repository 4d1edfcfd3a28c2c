"""A position and its hash, kept where the database's administrator cannot reach them."""

import json
import re
from datetime import datetime
from pathlib import Path

from pydantic import Field, ValidationError

from ledger.domain.refusals import invalid
from ledger.service.views import View
from ledger.store.postgres import PostgresStore
from projections.audit.export import HexHash, first_problem
from projections.engine.cuts import resolve_cut

MAX_FILE_BYTES = 16 * 2**20

_NOT_BLANK = re.compile(r"\S")


class Checkpoint(View):
    position: int = Field(gt=0, strict=True)
    hash: HexHash = Field(description="Of the event at this position, and so of every event before it.")
    recorded_at: datetime | None = Field(None, description="Of that event. Only a label: it is not checked.")


async def take_checkpoint(
    store: PostgresStore, at_position: int | None = None, as_of: datetime | None = None
) -> Checkpoint:
    cut = await resolve_cut(store, at_position, as_of)
    position = await store.head() if cut is None else cut
    if not position:
        raise invalid("at_position" if as_of is None else "as_of", "lies before the log's first event")
    (event,) = await store.read_log(position - 1, 1)
    return Checkpoint(position=event.position, hash=event.hash.hex(), recorded_at=event.recorded_at)


def read_checkpoints(path: Path) -> list[Checkpoint]:
    """One JSON object or several in a row, as `onceledger checkpoint >> FILE` leaves them, or a list."""
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    found: list[Checkpoint] = []
    try:
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES >> 20} MiB")
        text, decoder = content.decode("utf-8-sig"), json.JSONDecoder()
        end = 0
        while start := _NOT_BLANK.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            for one in value if isinstance(value, list) else [value]:
                found.append(Checkpoint.model_validate(one))
        if found:
            return found
        cause = "it is empty"
    except ValidationError as error:
        cause = f"number {len(found) + 1}: {first_problem(error)}"
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno} is not JSON"
    except UnicodeDecodeError:
        cause = "it is not in UTF-8"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise invalid("--checkpoint", f"cannot read {path} ({cause}). Give what `onceledger checkpoint` printed.")
