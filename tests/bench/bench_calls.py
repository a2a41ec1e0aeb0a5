"""Counts metadata calls with strace: openat, statx, newfstatat and getdents64.

Nothing is timed, so the machine need not be idle. On io_uring, whose requests strace cannot tell
apart, every request counts too; compare those counts only with each other. The idle pull works in
--dir, and the rest in /dev/shm. Exits 1 if a target is missed.
"""

import argparse
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import product
from pathlib import Path

from bench import calls
from bench.options import option_parser, positive
from bench.report import Figure, Verdict, figure, markdown
from bench.trials import ENGINES, Finding, at_most, for_engine
from support.site import Site

GROWTH = 10
GROWTH_MAX = 11

# The calls of each round, by engine and command.
Counts = dict[tuple[str, str], list[int]]


def new_site(parent: Path = calls.MEMORY) -> AbstractContextManager[Site]:
    return calls.new_site(Path(os.environ["STAGE_PROGRAM"]), parent)


def whole(count: Figure) -> str:
    return f"{count.median:,.0f} ± {count.spread:,.0f}"


def idle_pull(options: argparse.Namespace) -> Iterator[Finding]:
    places = {
        "outside a job": ({}, calls.IDLE_PULL_MAX),
        "in a Slurm job": (calls.in_job(1), calls.IDLE_PULL_IN_A_JOB_MAX),
    }
    rows = [["Tool", "Where", "Calls"]]
    verdicts: dict[str, Verdict] = {}
    for (name, engine), (place, (variables, limit)) in product(ENGINES.items(), places.items()):
        counts = []
        for _ in range(options.rounds):
            with new_site(options.dir) as site:
                site.engine = engine
                counts.append(calls.idle_pull(site, variables))
        rows.append([name, place, whole(figure(counts))])
        if engine == "threads":
            target = f"{name}, {place}, at most {limit} calls: {max(counts)}"
            verdicts[target] = max(counts) <= limit
    yield Finding("A pull of six files with nothing to do", markdown(rows), verdicts)


def count_work(site: Site, label: str, rounds: int) -> Counts:
    counts: Counts = defaultdict(list)
    for number, (name, engine) in product(range(rounds), ENGINES.items()):
        site.engine = engine
        for command, count in calls.work_on_one_thing(site, f"{label}-{engine}{number}").items():
            counts[name, command].append(count)
    return counts


def compare(title: str, heads: list[str], less: Counts, more: Counts, limit: float) -> Finding:
    rows = [["Tool", "Command", *heads]]
    verdicts: dict[str, Verdict] = {}
    for name, command in less:
        before, after = figure(less[name, command]), figure(more[name, command])
        rows.append([name, command, whole(before), whole(after)])
        verdicts |= for_engine(name, [at_most(f"calls of {command}", after, limit, before)])
    return Finding(title, markdown(rows), verdicts)


def beside_many(options: argparse.Namespace) -> Iterator[Finding]:
    """The site without the crowd goes through the same commands as the one with it."""

    def finding(crowd: str, alone: Site, crowded: Site) -> Finding:
        less, more = (count_work(site, crowd, options.rounds) for site in (alone, crowded))
        title = f"Work on one thing beside {options.others:,} others: {crowd}"
        return compare(title, ["Calls alone", "Beside them"], less, more, calls.BESIDE_MANY_MAX)

    # The pulled items take long to make, so one set serves with its leases and then without.
    shares_items = {"a-lease-on-each", "pulled-items"} <= set(options.crowds)
    for crowd in options.crowds:
        if shares_items and crowd == "pulled-items":
            continue
        with new_site() as alone, new_site() as crowded:
            calls.CROWDS[crowd](alone, 0)
            calls.CROWDS[crowd](crowded, options.others)
            yield finding(crowd, alone, crowded)
            if shares_items and crowd == "a-lease-on-each":
                calls.remove_leases(alone)
                calls.remove_leases(crowded)
                yield finding("pulled-items", alone, crowded)


def tenfold(options: argparse.Namespace) -> Iterator[Finding]:
    def count(checkpoints: int) -> Counts:
        counts: Counts = defaultdict(list)
        for _, (name, engine), (command, work), has_budget in product(
            range(options.rounds), ENGINES.items(), calls.WORK_ON_MANY.items(), (False, True)
        ):
            with new_site() as site:
                site.engine = engine
                made = work(site, checkpoints, has_budget=has_budget)
            counts[name, command + " with a budget" * has_budget].append(made)
        return counts

    few, many = options.checkpoints, GROWTH * options.checkpoints
    heads = [f"Calls for {few:,}", f"For {many:,}"]
    yield compare("Ten times the checkpoints", heads, count(few), count(many), GROWTH_MAX)


CASES = {"idle-pull": idle_pull, "beside-many": beside_many, "tenfold": tenfold}


def parse_options() -> argparse.Namespace:
    # The calls grow with the depth of the paths, so the idle pull works where its test does.
    parser = option_parser("calls", __doc__, rounds=1, folder="/tmp")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="default: all")
    parser.add_argument(
        "--crowds",
        nargs="+",
        choices=calls.CROWDS,
        default=calls.CROWDS,
        help="what there is many of in beside-many (default: each in turn)",
    )
    parser.add_argument(
        "--others", type=positive, default=5000, help="the size of a crowd (default: 5000)"
    )
    parser.add_argument(
        "--checkpoints", type=positive, default=20, help="in tenfold's shorter run (default: 20)"
    )
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    print(f"Rounds: {options.rounds}. Medians ± half the range.")
    print("On io_uring, the calls include every request to the ring, of whatever kind.", flush=True)
    are_met = [finding.show() for name in options.cases for finding in CASES[name](options)]
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(main())
