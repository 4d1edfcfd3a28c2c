"""Time, chance and tasks. Nothing else in a history is a source of any of them."""

import heapq
import types
from dataclasses import dataclass
from datetime import UTC, datetime
from random import Random

MINUTE, HOUR, DAY = 60, 3600, 24 * 3600
START = datetime(2027, 1, 4, tzinfo=UTC).timestamp()

# Far beyond any history that makes progress.
_MAX_STEPS = 10_000
_MAX_STEPS_IN_A_STORM = 50_000

# Each fault's chance at each opportunity. A history scales it, or leaves the fault out.
FAULTS = {
    "process crashes": 0.03,
    "process stalls": 0.04,
    "database fails before a statement": 0.01,
    "database fails after a commit": 0.03,
    "message lost": 0.1,
    "message repeated": 0.4,
    "message delayed": 0.15,
    "request lost": 0.08,
    "request lands late": 0.15,
    "request repeated": 0.05,
    "answer lost": 0.15,
    "answer unreadable": 0.03,
    "answer has an unknown status": 0.03,
    "401, 429 or 503": 0.05,
    "400 that the key does not store": 0.08,
    "key in use": 0.05,
    "stored 500, nothing done": 0.08,
    "stored 500, work done": 0.05,
    "stored 500, work done later": 0.05,
    "provider forgets a key early": 0.15,
    "list comes in small pages": 0.5,
    "list is cut short": 0.1,
    "list never ends": 0.03,
    "webhook lost": 0.7,
    "webhook repeated": 0.2,
    "webhook delayed": 0.5,
    "clock is wrong": 0.2,
    "shop sends a request twice": 0.3,
}

# Some mistakes need several rare things at once. In each 200 seeds, so many have a theme that makes those common.
THEMES = {"storm": 1, "lost refunds": 10, "broken lists": 6, "odd statuses": 6, "restore": 16, "other code": 24}
THEMES |= {"guard": 16, "guard refunds": 6, "guard restore": 6}
_THEMED_FAULTS = {
    "lost refunds": {"stored 500, work done later": 0.2, "401, 429 or 503": 0.15},
    "broken lists": {"list is cut short": 0.4, "answer lost": 0.2, "provider forgets a key early": 0.8},
    "odd statuses": {"answer has an unknown status": 0.5},
}
_THEME_BY_SEED = [theme for theme, seeds in THEMES.items() for _ in range(seeds)]


def theme_of(seed):
    place = seed * 37 % 200  # spreads each theme out
    return _THEME_BY_SEED[place] if place < len(_THEME_BY_SEED) else None


class Violation(AssertionError):
    """A rule of the design was broken."""


class Crash(BaseException):
    """The process died here. Nothing in the product can catch this."""


@dataclass(slots=True)
class Task:
    name: str
    coroutine: types.CoroutineType
    began_at: float
    clock_error: float = 0


class World:
    def __init__(self, seed):
        self.rng = Random(seed)
        self.time = START
        self.story = []
        self.reached = set()
        self.task = None
        self.tasks = {}
        self._agenda = []
        self._entries = 0
        self._steps = 0
        # Each history has only some of the faults, so that no common one hides what a rare one would find.
        share = self.rng.choice((0.2, 0.5, 0.8))
        self._chances = {
            fault: chance * self.rng.choice((0.3, 1, 2)) for fault, chance in FAULTS.items() if self.chance(share)
        }
        # Most histories save the network's faults for one call, or few would get as far as a capture or a refund.
        self.focus = self.rng.choice((None, None, "confirm", "capture", "cancel", "refunds", "refunds", "refunds"))
        self.is_calm = False
        self.theme = theme_of(seed)
        self._chances |= _THEMED_FAULTS.get(self.theme, {})
        self.has_guard = "guard" in (self.theme or "")
        self.has_wrong_clocks = "clock is wrong" in self._chances
        if self.theme in ("lost refunds", "broken lists", "guard refunds"):
            self.focus = "refunds"
        self.storm_ends_at = START + self.some_seconds(DAY, 2 * DAY) if self.theme == "storm" else 0

    @property
    def is_stormy(self):
        """A storm is one kind of call failing for days. It is the one fault that outlasts the others."""
        return self.time < self.storm_ends_at

    def calm(self):
        self._chances, self.is_calm = {}, True
        self.tell("faults stop")

    def strikes(self, fault, exposure=1):
        if fault not in self._chances or self.rng.random() >= self._chances[fault] * exposure:
            return False
        self.reach("fault", fault)
        self.tell("fault:", fault)
        return True

    def chance(self, probability):
        return self.rng.random() < probability

    def some_seconds(self, least, most):
        """Every order of magnitude is as likely as any other."""
        return least * (most / least) ** self.rng.random()

    def a_while(self):
        """From a blink to longer than the provider keeps a key."""
        return self.some_seconds(DAY, 3 * DAY) if self.chance(0.15) else self.some_seconds(0.02, 10 * MINUTE)

    def clock(self):
        return self.time

    def now(self):
        """The time as the running process believes it to be."""
        return datetime.fromtimestamp(self.time + (self.task.clock_error if self.task else 0), UTC)

    def tell(self, *words):
        self.story.append((self.time, self.task.name if self.task else "", words))

    def reach(self, kind, path):
        self.reached.add((kind, path))

    def after(self, seconds, action, *arguments):
        self._entries += 1
        heapq.heappush(self._agenda, (self.time + seconds, self._entries, action, arguments))

    def spawn(self, name, coroutine):
        self._entries += 1
        task = Task(f"{name} {self._entries}", coroutine, self.time)
        if self.strikes("clock is wrong"):
            task.clock_error = self.rng.choice((-1, 1)) * self.some_seconds(1, DAY)
        self.tasks[task.name] = task
        self.after(0, self._resume, task)
        return task

    def kill(self, task):
        del self.tasks[task.name]
        task.coroutine.close()

    @types.coroutine
    def sleep(self, seconds):
        self._steps += 1
        if self._steps > (_MAX_STEPS_IN_A_STORM if self.storm_ends_at else _MAX_STEPS):
            raise Violation("progress: the history does not end")
        if self._agenda and self._agenda[0][0] <= self.time + seconds:
            yield seconds
        else:
            self.time += seconds

    async def step(self):
        """Comes before every statement and call: here a process may die, stall, or be overtaken."""
        await self.sleep(self.a_while() if self.strikes("process stalls") else self.rng.random() * 0.02)
        if self.strikes("process crashes"):
            raise Crash

    @property
    def is_idle(self):
        return not self._agenda

    def run(self):
        """Until nothing is left to happen."""
        while self._agenda:
            self.time, _, action, arguments = heapq.heappop(self._agenda)
            action(*arguments)

    def _resume(self, task):
        if task.name not in self.tasks:
            return
        self.task = task
        try:
            self.after(task.coroutine.send(None), self._resume, task)
        except (StopIteration, Crash):
            del self.tasks[task.name]
        self.task = None


def at_once(coroutine):
    """The result of a coroutine that never waits."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("the coroutine waited")
