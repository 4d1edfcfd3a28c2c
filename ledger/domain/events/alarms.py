"""The alarm, which watches the last few minutes of charges."""

from typing import Literal

from ledger.domain.events.base import Event

AlarmKind = Literal["duplicates", "repeats"]


class AlarmRaised(Event):
    """A burst of `count` duplicates, or one payer charged `count` times over. `charge_ids` names a few of them."""

    stored_as = ("AlarmRaised", 1)
    kind: AlarmKind
    count: int
    charge_ids: tuple[str, ...]
    paused: bool


class AlarmCleared(Event):
    """Recent charges no longer warrant the alarm, or a person lifted the pause that it made."""

    stored_as = ("AlarmCleared", 1)
    kind: AlarmKind
    cause: Literal["subsided", "resumed"]
