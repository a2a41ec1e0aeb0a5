"""What the cases of the benchmarks share: the engines, a cold start, and their result."""

import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench import machine
from bench.measure import Command, Cost, measure
from bench.report import Figure, Summary, Verdict, print_verdicts
from bench.workloads import Site

ENGINES = {"stage (uring)": "uring", "stage (threads)": "threads"}


@dataclass(frozen=True)
class Setup:
    folder: Path
    rounds: int
    scale: float
    files: int  # In the case that measures the memory for each file.
    all_peers: bool  # If not, only those that a target names take part.
    other_program: Path | None  # Another build of stage, which takes turns with this one.


@dataclass(frozen=True)
class Finding:
    title: str
    table: str
    verdicts: Mapping[str, Verdict]
    race: dict[str, Summary] = field(default_factory=dict)  # For the chart.

    def show(self) -> bool:
        """Prints it, and returns whether all its targets are met."""
        print(f"\n{self.title}\n\n{self.table}")
        are_met = print_verdicts(self.verdicts)
        sys.stdout.flush()
        return are_met


def stage(engine: str, *words: str | Path) -> Command:
    return [os.environ["STAGE_PROGRAM"], *words, "--engine", engine, "--quiet"]


def builds(setup: Setup, *words: str | Path) -> dict[str, Command]:
    """The command on each engine, and then the same with the other program, if there is one."""
    commands = {name: stage(engine, *words) for name, engine in ENGINES.items()}
    if setup.other_program:
        for engine in ENGINES.values():
            commands[f"other ({engine})"] = [setup.other_program, *stage(engine, *words)[1:]]
    return commands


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


def at_most(what: str, ours: Figure, share: float, theirs: Figure) -> dict[str, Verdict]:
    """A target that `ours` is at most `share` of `theirs`."""
    limit = Figure(theirs.median * share, theirs.spread * share)
    text = f"{what}: {ours.over(theirs)} times, the limit being {share:.3g}"
    return {text: _verdict(ours, limit)}


def as_fast(peer: str, ours: Figure, times: float, theirs: Figure) -> dict[str, Verdict]:
    """A target that the time `ours` means at least `times` the speed of the time `theirs`."""
    limit = Figure(theirs.median / times, theirs.spread / times)
    text = f"speed against {peer}: {theirs.over(ours)} times, the target being {times:.3g}"
    return {text: _verdict(ours, limit)}


def for_engine(name: str, targets: Iterable[Mapping[str, Verdict]]) -> dict[str, Verdict]:
    return {f"{name}, {text}": verdict for target in targets for text, verdict in target.items()}


def _verdict(ours: Figure, limit: Figure) -> Verdict:
    return "tie" if ours.ties_with(limit) else ours.median <= limit.median
