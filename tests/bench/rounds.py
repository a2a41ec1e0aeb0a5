"""Runs rivals in turn, so that a machine whose speed drifts treats them alike."""

import sys
from collections.abc import Callable, Mapping
from typing import TypeVar

Cost = TypeVar("Cost")


def interleave(trials: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, list[Cost]]:
    """Runs each trial once a round. Each round starts one trial further on.

    A further round comes first and is discarded: a virtual machine is slow in its first use of
    memory and of disk blocks, which would burden whoever goes first.
    """
    names = list(trials)
    costs: dict[str, list[Cost]] = {name: [] for name in names}
    for number in range(rounds + 1):
        first = number % len(names)
        title = f"round {number} of {rounds}" if number else "warm-up"
        for name in names[first:] + names[:first]:
            cost = trials[name]()
            if number:
                costs[name].append(cost)
            print(f"{title}, {name}: {cost}", file=sys.stderr)
    return costs
