"""Runs rivals in turn, so that a machine whose speed drifts treats them alike."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

Cost = TypeVar("Cost")


def interleave(
    trials: Mapping[str, Callable[[], Cost]], rounds: int, warm_up: Sequence[str] = ()
) -> dict[str, list[Cost]]:
    """Runs each trial once a round. Each round starts one trial further on.

    The trials in `warm_up`, or else all, come first and are discarded: a virtual machine is slow in
    its first use of memory and of disk blocks, which would burden whoever goes first.
    """
    names = list(trials)
    for name in warm_up or names:
        print(f"warm-up, {name}: {trials[name]()}", file=sys.stderr)
    costs: dict[str, list[Cost]] = {name: [] for name in names}
    for number in range(1, rounds + 1):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            costs[name].append(trials[name]())
            print(f"round {number} of {rounds}, {name}: {costs[name][-1]}", file=sys.stderr)
    return costs
