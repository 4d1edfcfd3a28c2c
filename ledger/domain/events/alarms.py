"""The alarm, which watches the last few minutes of charges."""

from typing import Literal

from ledger.domain.events.base import Event

AlarmKind = Literal["duplicates", "repeats", "look_alikes"]


class AlarmRaised(Event):
    """`count` duplicates, charges of one payer, or payers with a look-alike. `charge_ids` names a few charges."""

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
