"""What the cases of the copy benchmark share: the engines, a cold start, and their result."""

import os
import random
import shutil
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench import machine
from bench.measure import Command, Cost, measure
from bench.report import Figure, Summary
from bench.workloads import Site

ENGINES = {"stage (uring)": "uring", "stage (threads)": "threads"}


@dataclass(frozen=True)
class Setup:
    folder: Path
    rounds: int
    scale: float


@dataclass(frozen=True)
class Finding:
    title: str
    table: str
    verdicts: dict[str, bool]  # Whether each target is met.
    race: dict[str, Summary] = field(default_factory=dict)  # For the chart.


def stage(engine: str, *words: str | Path) -> Command:
    return [os.environ["STAGE_PROGRAM"], *words, "--engine", engine, "--quiet"]


def environment(site: Site) -> dict[str, str]:
    """No tool finds its settings, and the site has no tiers."""
    return {"PATH": os.environ["PATH"], "HOME": str(site.home), "TMPDIR": str(site.home)}


def measure_cold(commands: Sequence[Command], site: Site, **variables: str) -> Cost:
    machine.make_cold(site.root)
    # Reading a program from disk is no part of its work.
    for program in {"time", *(command[0] for command in commands)}:
        subprocess.run([program, "--version"], env=environment(site), capture_output=True)
    if site.root != site.backing:
        # The imitation's times are whole seconds, and stage waits out the last one. So each trial
        # would start at the same point of a second as the one before.
        time.sleep(random.random())
    return measure(commands, environment(site) | variables)


def check_and_remove(site: Site, copy: str = "copy") -> None:
    subprocess.run(
        ["diff", "-rq", "--exclude=.stage", site.backing / "source", site.backing / copy],
        check=True,
    )
    shutil.rmtree(site.backing / copy)  # The next cold start makes the imitation forget it.


def at_most(what: str, ours: Figure, share: float, theirs: Figure) -> dict[str, bool]:
    """A target that `ours` is at most `share` of `theirs`. A tie with that limit meets it."""
    limit = Figure(theirs.median * share, theirs.spread * share)
    is_tie = ours.ties_with(limit)
    text = f"{what}: {ours.median / theirs.median:.3g}x, the limit being {share:.3g}x"
    return {text + " (tie)" * is_tie: is_tie or ours.median <= limit.median}


def for_engine(name: str, targets: Iterable[dict[str, bool]]) -> dict[str, bool]:
    return {f"{name}, {text}": is_met for target in targets for text, is_met in target.items()}
