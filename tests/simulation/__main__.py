"""Plays simulated histories on every core, and exits 1 if any breaks a rule."""

import argparse
import gc
import logging
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby

import structlog

from tests.simulation.runs import Tally, play_all, replay
from tests.simulation.world import theme_of

_CHUNK = 250
_FAILURES_LISTED = 20


# The story tells all that the product would log.
structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--count", type=_positive, default=5000, help="how many histories (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="the first seed; the others follow it (default: 0)")
    parser.add_argument("--jobs", type=_positive, default=os.cpu_count(), help="processes (default: one for each core)")
    parser.add_argument("--theme", default="", help="play only the seeds whose theme begins so, such as guard")
    options = parser.parse_args()

    began, tally = time.monotonic(), Tally()
    seeds = range(options.seed, options.seed + options.count)
    chosen = [seed for seed in seeds if (theme_of(seed) or "").startswith(options.theme)]
    with ProcessPoolExecutor(options.jobs, initializer=_collect_rarely) as pool:
        for part in pool.map(play_all, (chosen[start : start + _CHUNK] for start in range(0, len(chosen), _CHUNK))):
            tally.add(part)
            for failure in part.failures:
                print(f"seed {failure.seed}: {failure.cause[:200]}", file=sys.stderr)
            if sys.stderr.isatty():
                print(f"{tally.histories:,} histories, {len(tally.failures)} failed", end="\r", file=sys.stderr)

    if tally.failures or options.count == 1:
        print(replay(tally.failures[0].seed if tally.failures else options.seed))
    if options.count > 1:
        _print_paths(tally)
    for failure in tally.failures[:_FAILURES_LISTED]:
        print(f"seed {failure.seed}: {failure.cause[:200]}")
    times = os.times()
    print(
        f"\n{tally.histories:,} histories (seeds {seeds[0]} to {seeds[-1]}), {len(tally.failures)} failed, "
        f"in {time.monotonic() - began:.0f} s ({times.children_user + times.children_system:.0f} s of CPU)"
    )
    return 1 if tally.failures else 0


def _collect_rarely():
    gc.freeze()
    gc.set_threshold(100_000)


def _print_paths(tally):
    for kind, paths in groupby(sorted(tally.reached), key=lambda path: path[0]):
        print(f"\nHistories that reached each {kind}")
        for path in paths:
            print(f"{tally.reached[path]:>10,}  {path[1]}")


def _positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
