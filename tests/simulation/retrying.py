"""A patient caller."""

from ledger.domain.refusals import Refusal
from tests.simulation.world import Crash


async def until_done(world, what, attempt):
    """Tries again after a crash or a 5xx. Returns the result or the refusal."""
    while True:
        world.tell(what)
        try:
            return await attempt()
        except Refusal as refusal:
            if not refusal.code.is_temporary:
                world.tell("is refused:", refusal.code.slug)
                world.reach("refusal", refusal.code.slug)
                return refusal
        except Crash:
            pass
        await world.sleep(world.some_seconds(0.01, 100))
