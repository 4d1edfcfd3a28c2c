"""`python -m tests.exhaustive --faults 2`"""

import argparse
import sys
import time

from tests.exhaustive.guard_model import CASES, GuardModel
from tests.exhaustive.model import Model
from tests.exhaustive.search import search
from tests.simulation.world import Violation


def main():
    parser = argparse.ArgumentParser(description="Explore every order of steps for one order and one refund.")
    parser.add_argument("--faults", type=int, choices=range(5), default=1, help="the most faults in one history")
    parser.add_argument("--apart", action="store_true", help="let workers overlap less with the shop or its callers")
    parser.add_argument("--guard", choices=CASES, help="explore two callers of the guard instead")
    options = parser.parse_args()
    model = GuardModel(options.guard, apart=options.apart) if options.guard else Model(apart=options.apart)
    try:
        result = search(model, options.faults)
    except Violation as violation:
        sys.exit(f"FAILED: {violation}")
    for used, states in enumerate(result.states):
        print(f"{states:12,} states first reached with {used} fault{'s' * (used != 1)}")
    print(f"{sum(result.states):12,} in all, of which {len(result.ends):,} are end states")
    print(f"{model.gaps_met:12,} arrivals of a refund were left out as rule 5's gap")
    print(f"No rule was broken. The search took {time.process_time():.0f} s of CPU.")


main()
