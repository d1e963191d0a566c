"""Run simulated sequences of a fleet, and print the figures last."""

from __future__ import annotations

import argparse
import random
import sys
import time
from collections import Counter

from .sequences import play, shortest


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation.fleet", description=__doc__)
    parser.add_argument("--sequences", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    args, began = parser.parse_known_args()[0], time.process_time()  # `make simulate` gives both the same options
    tally, failures = Counter(), {}
    for seed in range(args.seed, args.seed + args.sequences):
        story, broken = play(seed)
        tally += story.tally
        if broken:
            failures.setdefault(broken.args[0], []).append(seed)
    for kind, seeds in failures.items():
        print(f"---- {len(seeds)} times: {kind}\n{min(map(shortest, seeds[:10]), key=len)}\n")
    print(", ".join(f"{count} {name}" for name, count in sorted(tally.items())))
    print(
        f"{args.sequences} sequences of a fleet from seed {args.seed} in {time.process_time() - began:.0f} s of CPU. "
        f"{sum(map(len, failures.values()))} failures."
    )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
