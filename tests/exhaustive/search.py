"""Visits every state that can be reached: first with no fault, then with one, and so on, each by its fewest steps.

A state that was met with fewer faults behind it has every future that it would have now, so it is skipped.
"""

import gc
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from tests.exhaustive.story import narrate
from tests.simulation.world import Violation


class Result(NamedTuple):
    states: list[int]  # how many were first reached with no fault, with one, and so on
    ends: list[tuple]


@contextmanager
def _without_collecting():
    """Nearly everything is kept to the end, so looking for garbage would only cost time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # or the first collection afterwards would go through it all
        gc.enable()
        gc.unfreeze()


@_without_collecting()
def search(model, faults, start=None):
    """Raises `Violation`, with the steps that led to it, if a rule can be broken within so many faults."""
    start = start or model.start()
    came_from, states, ends = {start: None}, [], []
    earlier = []  # the states with one fault fewer, by their number of steps
    for used in range(faults + 1):
        onward = model.hurried if used == faults else lambda state: state
        levels = [[] if used else [start]]
        for depth in count():
            if not levels[depth] and depth >= len(earlier):
                break
            levels.append(reached := [])
            try:
                for state in levels[depth]:
                    if model.is_end(state):
                        model.check_end(state)
                        ends.append(state)
                    for _, after in model.steps(state):
                        if (after := onward(after)) not in came_from:
                            came_from[after] = state
                            reached.append(after)
                for state in earlier[depth] if depth < len(earlier) else ():
                    for _, after in model.faults(state):
                        if (after := onward(after)) not in came_from:
                            came_from[after] = state
                            reached.append(after)
            except Violation as violation:
                raise Violation(f"{violation}\n{narrate(model, _path_to(state, came_from))}") from None
        states.append(sum(map(len, levels)))
        earlier = levels
    return Result(states, ends)


def _path_to(state, came_from):
    path = [state]
    while state := came_from[state]:
        path.append(state)
    return path[::-1]
