"""Playing many seeds, and adding up what they reached."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulation.history import History
from tests.simulation.story import narrate


class Failure(NamedTuple):
    seed: int
    cause: str


@dataclass
class Tally:
    histories: int = 0
    reached: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)

    def add(self, other):
        self.histories += other.histories
        self.reached += other.reached
        self.failures += other.failures


def play(seed):
    """The history's world, and why it failed if it did. Any error in the product is a failure too."""
    history = History(seed)
    try:
        history.play()
    except Exception as error:
        return history.world, error
    return history.world, None


def play_all(seeds):
    tally = Tally()
    for seed in seeds:
        world, error = play(seed)
        tally.histories += 1
        tally.reached.update(world.reached)
        if error:
            tally.failures.append(Failure(seed, f"{type(error).__name__}: {error}"))
    return tally


def replay(seed):
    world, error = play(seed)
    verdict = f"FAILED: {type(error).__name__}: {error}" if error else "Every rule held."
    return f"Seed {seed}\n{narrate(world)}\n{verdict}"
