"""Times a `stage sweep` that has nothing to do beside a `find` that stats the same files.

Caches are warm. Each tree is measured at one size and at ten times that. Exits 1 if a nightly sweep
takes more than twice the `find`, or grows faster than that does.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import machine
from bench.measure import Cost, measure
from bench.options import option_parser, positive
from bench.report import LEGEND, Summary, markdown, print_verdicts, summarise
from bench.rounds import interleave
from support.runs import write_evaluated

BASELINE, NIGHTLY, FIRST = "find", "stage sweep", "stage sweep, first"
GROWTH = 10
GROWTH_MAX = 1.5  # Room for noise; quadratic work would give 10.
TIMES_FIND_MAX = 2
SAVES_IN_A_RUN = 10
FILES_IN_A_FOLDER = 100


def write_run(folder: Path) -> None:
    for step in range(1, SAVES_IN_A_RUN + 1):
        write_evaluated(folder, step, eval_loss=1 / step)


def write_results(folder: Path) -> None:
    folder.mkdir(parents=True)
    for number in range(FILES_IN_A_FOLDER):
        (folder / f"sample-{number}.png").touch()


TREES: dict[str, Callable[[Path], None]] = {"checkpoints": write_run, "results": write_results}


@dataclass(frozen=True)
class Site:
    """Tiers whose tracked folder holds copies of one folder."""

    root: Path

    @property
    def tracked(self) -> Path:
        return self.root / "scratch/runs"

    def environment(self) -> dict[str, str]:
        tiers = {name: str(self.root / name.lower()) for name in ("HOME", "WORK", "SCRATCH")}
        return {"PATH": os.environ["PATH"], **tiers}

    def stage(self, *words: str | Path) -> str:
        command = [os.environ["STAGE_PROGRAM"], *words, "--quiet"]
        return subprocess.check_output(command, env=self.environment(), text=True)

    def set_up(self, write: Callable[[Path], None], files: int) -> None:
        for tier in "home", "work", "scratch":
            (self.root / tier).mkdir(parents=True)
        sample = self.root / "sample"
        write(sample)
        in_sample = sum(path.is_file() for path in sample.rglob("*"))
        self.tracked.mkdir()
        for number in range(-(-files // in_sample)):
            subprocess.run(["cp", "-r", sample, self.tracked / f"run{number}"], check=True)
        self.stage("track", self.tracked, "--keep-last", str(SAVES_IN_A_RUN), "--keep-best", "1")
        if json.loads(self.stage("sweep", "--json"))["steps"]:
            raise RuntimeError("the sweep has something to do")

    def trial(self, tool: str) -> Cost:
        if tool == BASELINE:
            return measure([["find", self.tracked, "-printf", r"%s %T@\n"]], self.environment())
        if tool == FIRST:
            shutil.rmtree(self.root / "home/.local/state/stage/settled", ignore_errors=True)
        return measure([[os.environ["STAGE_PROGRAM"], "sweep", "--quiet"]], self.environment())


def run_tree(folder: Path, tree: str, files: int, rounds: int) -> dict[str, Summary]:
    with tempfile.TemporaryDirectory(dir=folder) as root:
        site = Site(Path(root).resolve())
        site.set_up(TREES[tree], files)
        os.sync()
        trials = {tool: partial(site.trial, tool) for tool in (BASELINE, NIGHTLY, FIRST)}
        return {tool: summarise(costs) for tool, costs in interleave(trials, rounds).items()}


def parse_options() -> argparse.Namespace:
    parser = option_parser("sweep", __doc__)
    parser.add_argument(
        "--files", type=positive, default=100_000, help="in the smaller tree (default: 100000)"
    )
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    print(f"{machine.describe(options.dir)}; caches warm.")
    print(f"Rounds: {options.rounds}, after one that is discarded. {LEGEND}", flush=True)
    rows = [["Tree", "Files", "Command", "Wall s", f"vs {BASELINE}", "Peak MiB"]]
    verdicts = {}
    for tree in TREES:
        ratios = []
        for files in options.files, GROWTH * options.files:
            results = run_tree(options.dir, tree, files, options.rounds)
            baseline = results[BASELINE].wall
            ratios.append(results[NIGHTLY].wall.median / baseline.median)
            for tool, result in results.items():
                against = "" if tool == BASELINE else result.wall.against(baseline)
                rows.append(
                    [tree, f"{files:,}", tool, str(result.wall), against, f"{result.peak_mib:.0f}"]
                )
        # Against the growth of `find`: the sizes are not measured in turn, nor cached alike.
        growth = ratios[1] / ratios[0]
        verdicts[f"{tree}: at most {TIMES_FIND_MAX}x {BASELINE}: {ratios[0]:.2f}x"] = (
            ratios[0] <= TIMES_FIND_MAX
        )
        verdicts[f"{tree}: grows at most {GROWTH_MAX}x as fast as {BASELINE}: {growth:.2f}x"] = (
            growth <= GROWTH_MAX
        )
    print(f"\n{markdown(rows)}")
    return 0 if print_verdicts(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
