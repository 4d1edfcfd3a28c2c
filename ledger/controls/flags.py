"""The flags that there are, and the rules for changing one."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from ledger.controls.rules import PROVIDER_TIMEOUT_FLAG, Flag
from ledger.domain.events.operations import FlagSet
from ledger.domain.refusals import Code, Refusal, invalid

_MAX_TIMEOUT_SECONDS = 600


class FlagKind(NamedTuple):
    description: str
    # Gives one spelling for each value, so that 5 and "5.0" are no change. Refuses a value that makes no sense.
    spell: Callable[[str | float], str]


def _seconds(value: str | float) -> str:
    try:
        if 0.001 <= (seconds := float(value)) <= _MAX_TIMEOUT_SECONDS:
            return f"{seconds:g}"
    except ValueError:
        pass
    raise invalid("value", f"must be a number of seconds from 0.001 to {_MAX_TIMEOUT_SECONDS}")


FLAGS = {PROVIDER_TIMEOUT_FLAG: FlagKind("Seconds to wait for one call to the provider", _seconds)}


def change_flag(
    name: str,
    current: Flag | None,
    value: str | float | None,
    percent: int,
    reason: str,
    frozen_until: datetime | None,
    override_freeze: bool,
) -> FlagSet:
    """A change raises the flag if any reference gets a value that it did not have."""
    if name not in FLAGS:
        raise Refusal(Code.NOT_FOUND, f"No flag has this name. The flags are: {', '.join(FLAGS)}.")
    if value is None:
        if current is None:
            raise invalid("value", "is required the first time that a flag is set")
        value = current.value
    value = FLAGS[name].spell(value)
    raised = percent > (current.percent if current and current.value == value else 0)
    if raised and frozen_until and not override_freeze:
        detail = (
            f"No flag may be raised until {frozen_until:%A %H:%M %Z}. Wait, or override the freeze and give the "
            "reason. Lowering a flag and pausing always work."
        )
        raise Refusal(Code.CHANGE_FREEZE, detail)
    overridden = raised and frozen_until is not None
    return FlagSet(name=name, value=value, percent=percent, reason=reason, freeze_overridden=overridden)
