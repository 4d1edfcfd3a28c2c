"""The hold on a database that may have gone back in time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

HoldCause = Literal["restart", "copy", "forgotten_work"]


@dataclass(frozen=True, slots=True)
class Hold:
    """The database may have lost events after `log_end`. Nothing goes out until the provider has been asked."""

    id: str
    cause: HoldCause
    since: datetime
    log_end: int
    list_from: datetime | None = None  # when forgotten work is known to be older than the log's end
    trouble: str | None = None  # why the last try at catching up failed
