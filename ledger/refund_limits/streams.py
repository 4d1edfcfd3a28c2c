"""Each limited name has a stream of its own. A refund is counted there in the append that reserves it.

So of two refunds that race for the last of a limit, on any charges and instances, one finds the version changed.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import cast

from ledger.access.names import names_in
from ledger.access.rules import ApiKey
from ledger.controls.rules import Controls
from ledger.domain.events.operations import RefundsCounted
from ledger.refund_limits.rules import Allowance, is_count_lost
from ledger.store.records import Store, Write

# By name and not by id, so that a key made again does not begin again at nothing.
_PREFIX = "refund_limit:"


@dataclass(frozen=True)
class RefundLimits:
    store: Store
    key_named: Callable[[str], Awaitable[ApiKey | None]]
    controls: Callable[[], Awaitable[Controls]]

    async def allowance(self, actor: str, now: datetime) -> Allowance | None:
        """None if the actor has no limit."""
        for name in names_in(actor):
            if (key := await self.key_named(name)) and key.refund_limits:
                last = await self.store.last_event(_PREFIX + name)
                version, counted = (last.version, cast(RefundsCounted, last.decode()).counted) if last else (0, ())
                is_lost = is_count_lost(await self.controls(), now)
                return Allowance(name, key.refund_limits, now, version, counted, is_lost)
        return None


def allowance_writes(allowance: Allowance | None) -> list[Write]:
    """To be appended together with the refunds that were taken."""
    events = allowance.events() if allowance else []
    return [Write(_PREFIX + allowance.name, allowance.version, events)] if allowance and events else []
