"""Times `stage latest` and `stage ls` on a run and on one ten times as long, with a warm cache.

The baseline is a `find` that asks for the size and time of every file. strace counts what each
command opens. Exits 1 if `latest` reads more than it must or takes half as long as the `find`, or
if `ls` grows faster than the run.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import machine
from bench.measure import Command, measure
from bench.options import option_parser
from bench.report import LEGEND, Summary, markdown, print_verdicts, summarise
from bench.rounds import interleave
from support.runs import write_unfinished
from support.samples import write_checkpoint

BASELINE, LATEST, LS = "find", "stage latest", "stage ls"
GROWTH = 10
TIME_GROWTH_MAX = 1.5 * GROWTH  # Room for noise; quadratic work would give 100.
NEEDED_BY_LATEST = 2  # The unfinished save that it passes over, and the one that it prints.


@dataclass(frozen=True)
class Run:
    """A Trainer's output folder, whose last save is unfinished."""

    path: Path
    checkpoints: int

    def write(self) -> None:
        for step in range(1, self.checkpoints):
            write_checkpoint(self.path, step)
        write_unfinished(self.path, self.checkpoints)

    def commands(self) -> dict[str, Command]:
        stage = os.environ["STAGE_PROGRAM"]
        return {
            BASELINE: ["find", self.path, "-printf", r"%s %T@ %p\n"],
            LATEST: [stage, "latest", self.path],
            LS: [stage, "ls", self.path],
        }


@dataclass(frozen=True)
class Reading:
    """What a command did inside a run."""

    calls: int  # System calls that take a path, and those that list a folder.
    files: int  # Opened.
    checkpoints: int  # Those with an opened file.


@dataclass(frozen=True)
class Result:
    cost: Summary
    reading: Reading


def check_answers(run: Run, environment: dict[str, str]) -> None:
    def answer(tool: str, *flags: str) -> str:
        command = [*run.commands()[tool], *flags]
        return subprocess.check_output(command, env=environment, text=True)

    whole = run.checkpoints - 1
    states = [row["state"] for row in json.loads(answer(LS, "--json"))["checkpoints"]]
    if answer(LATEST) != f"{run.path}/checkpoint-{whole}\n":
        raise RuntimeError(f"latest does not print checkpoint-{whole}")
    if (len(states), states.count("complete")) != (run.checkpoints, whole):
        raise RuntimeError(f"ls does not list {whole} complete checkpoints and one other")


def trace(run: Run, tool: str, environment: dict[str, str]) -> Reading:
    """stage runs on the thread engine here, since strace cannot see the requests of io_uring."""
    command = [*run.commands()[tool], *([] if tool == BASELINE else ["--engine", "threads"])]
    with tempfile.TemporaryDirectory() as logs:
        strace = ["strace", "-ff", "-y", "--seccomp-bpf", "--trace=%file,getdents64"]
        subprocess.run(
            [*strace, "-o", f"{logs}/log", *command],
            env=environment,
            capture_output=True,
            check=True,
        )
        lines = [line for log in Path(logs).iterdir() for line in log.read_text().splitlines()]
    calls = [line for line in lines if str(run.path) in line]
    opened = {Path(match[1]) for line in calls if (match := re.search(r"= \d+<(.*)>$", line))}
    files = {path for path in opened if path.is_relative_to(run.path) and path.is_file()}
    return Reading(len(calls), len(files), len({file.parent for file in files}))


def run_benchmark(root: Path, checkpoints: int, rounds: int) -> dict[str, list[Result]]:
    """Each tool's results on the short run and on the long one."""
    environment = {"PATH": os.environ["PATH"]}
    for tier in "HOME", "WORK", "SCRATCH":
        environment[tier] = str(root / tier.lower())
        (root / tier.lower()).mkdir()
    runs = [Run(root / f"scratch/{n}-saves", n) for n in (checkpoints, GROWTH * checkpoints)]
    for run in runs:
        run.write()
        check_answers(run, environment)
    os.sync()
    trials = {
        f"{tool} {run.path.name}": partial(measure, [command], environment)
        for run in runs
        for tool, command in run.commands().items()
    }
    costs = interleave(trials, rounds)
    return {
        tool: [
            Result(summarise(costs[f"{tool} {run.path.name}"]), trace(run, tool, environment))
            for run in runs
        ]
        for tool in (BASELINE, LATEST, LS)
    }


def table(results: dict[str, list[Result]], checkpoints: int) -> str:
    head = ["Command", "Checkpoints", "Wall s", f"vs {BASELINE}", "Growth"]
    rows = [[*head, "Files opened", "Calls", "Peak MiB"]]
    for tool, pair in results.items():
        for i, result in enumerate(pair):
            wall = result.cost.wall
            rows.append(
                [
                    tool,
                    f"{checkpoints * GROWTH**i:,}",
                    str(wall),
                    "" if tool == BASELINE else wall.against(results[BASELINE][i].cost.wall),
                    f"{wall.median / pair[0].cost.wall.median:.1f}x" if i else "",
                    f"{result.reading.files:,}",
                    f"{result.reading.calls:,}",
                    f"{result.cost.peak_mib:.0f}",
                ]
            )
    return markdown(rows)


def verdicts(results: dict[str, list[Result]]) -> dict[str, bool]:
    inspected = [result.reading.checkpoints for result in results[LATEST]]
    short, long = results[LS]
    calls = long.reading.calls / short.reading.calls
    wall = long.cost.wall.median / short.cost.wall.median
    share = results[LATEST][1].cost.wall.median / results[BASELINE][1].cost.wall.median
    return {
        f"latest on the long run takes under half the time of find: {share:.2f}x": share < 1 / 2,
        f"latest opens files of at most {NEEDED_BY_LATEST} checkpoints: {max(inspected)}": all(
            0 < count <= NEEDED_BY_LATEST for count in inspected
        ),
        f"the calls of ls grow at most {GROWTH}x: {calls:.1f}x": round(calls, 1) <= GROWTH,
        f"the time of ls grows at most {TIME_GROWTH_MAX:.0f}x: {wall:.1f}x": (
            wall <= TIME_GROWTH_MAX
        ),
    }


def parse_options() -> argparse.Namespace:
    parser = option_parser("runs", __doc__)
    parser.add_argument(
        "--checkpoints", type=int, default=1000, help="in the shorter run (default: 1000)"
    )
    options = parser.parse_args()
    if options.checkpoints < 2:
        parser.error("--checkpoints must be at least 2")
    return options


def main() -> int:
    options = parse_options()
    print(f"{machine.describe(options.dir)}; caches warm.")
    print(f"Rounds: {options.rounds}, after one that is discarded. {LEGEND}", flush=True)
    with tempfile.TemporaryDirectory(dir=options.dir) as root:
        results = run_benchmark(Path(root).resolve(), options.checkpoints, options.rounds)
    print(f"\n{table(results, options.checkpoints)}")
    return 0 if print_verdicts(verdicts(results)) else 1


if __name__ == "__main__":
    sys.exit(main())
