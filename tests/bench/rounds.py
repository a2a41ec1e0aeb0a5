"""Runs rivals in turn, so that a machine whose speed drifts treats them alike."""

import sys
from collections.abc import Callable, Mapping

from bench.measure import Cost


def interleave(trials: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, list[Cost]]:
    """Runs each trial once a round. Each round starts one trial further on."""
    names = list(trials)
    costs: dict[str, list[Cost]] = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            cost = trials[name]()
            costs[name].append(cost)
            print(
                f"round {number + 1} of {rounds}, {name}: "
                f"{cost.wall_seconds:.2f} s, {cost.cpu_seconds:.2f} CPU s",
                file=sys.stderr,
            )
    return costs
