"""Times `stage ls` on a folder of runs, and `stage du` on a tier of promoted checkpoints.

The baseline is a `find` that asks for the size and time of every file in the same tree. Caches are
warm, and then emptied before each command, which needs root. Exits 1 if a command takes more than
three times the `find`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench import machine
from bench.measure import Command, Cost, measure
from bench.options import option_parser, positive
from bench.report import LEGEND, Summary, markdown, print_verdicts, summarise
from bench.rounds import interleave
from support.runs import write_evaluated

BASELINE = "find"
TIMES_FIND_MAX = 3
SAVES_IN_A_RUN = 10
PROMOTES_AT_ONCE = 8  # Each spends most of its time waiting for syncs.


@dataclass(frozen=True)
class Case:
    title: str
    tree: Path
    words: tuple[str | Path, ...]


@dataclass(frozen=True)
class Site:
    root: Path

    def environment(self) -> dict[str, str]:
        tiers = {name: str(self.root / name.lower()) for name in ("HOME", "WORK", "SCRATCH")}
        return {"PATH": os.environ["PATH"], **tiers}

    def answer(self, *words: str | Path) -> Any:
        command = [os.environ["STAGE_PROGRAM"], *words, "--json", "--quiet"]
        return json.loads(subprocess.check_output(command, env=self.environment()))

    def write_runs(self, checkpoints: int) -> list[Path]:
        """No two checkpoints have the same step, so none is a copy of another."""
        runs = {}
        for number in range(checkpoints):
            run = self.root / f"scratch/runs/run{number // SAVES_IN_A_RUN}"
            runs[run] = write_evaluated(run, number + 1, eval_loss=1 / (number + 1))
        return list(runs)

    def trial(self, command: Command, *, is_cold: bool) -> Cost:
        if is_cold:
            machine.make_cold(self.root)
        return measure([command], self.environment())


def folder_of_runs(site: Site, options: argparse.Namespace) -> Case:
    runs = site.write_runs(options.runs * SAVES_IN_A_RUN)
    folder = runs[0].parent
    case = Case(f"{len(runs):,} runs of {SAVES_IN_A_RUN} checkpoints", folder, ("ls", folder))
    rows = site.answer(*case.words).get("runs", [])
    newest = {str(run): (number + 1) * SAVES_IN_A_RUN for number, run in enumerate(runs)}
    if len(rows) != len(runs) or {row["path"]: row["step"] for row in rows} != newest:
        raise RuntimeError(f"ls does not list {len(runs)} runs, each with its newest step")
    return case


def tier_of_items(site: Site, options: argparse.Namespace) -> Case:
    """The items are promoted where they are measured: du reads a copied item file by file."""
    runs = site.write_runs(options.items)
    with ThreadPoolExecutor(PROMOTES_AT_ONCE) as pool:
        list(pool.map(lambda run: site.answer("promote", run, "--all"), runs))
    work = site.root / "work"
    case = Case(f"{options.items:,} items", work, ("du", "work"))
    if len(list(work.glob("checkpoints/*/*/.stage/manifest.jsonl"))) != options.items:
        raise RuntimeError(f"promote has not made {options.items} items")
    sizes = [path.stat().st_size for run in runs for path in run.rglob("*") if path.is_file()]
    (tier,) = site.answer(*case.words)["tiers"]
    if tier["kinds"] != [{"kind": "promoted", "bytes": sum(sizes), "files": len(sizes)}]:
        raise RuntimeError(f"du does not find {sum(sizes)} bytes in {len(sizes)} promoted files")
    return case


CASES: dict[str, Callable[[Site, argparse.Namespace], Case]] = {
    "ls": folder_of_runs,
    "du": tier_of_items,
}


def compare(site: Site, case: Case, rounds: int, *, is_cold: bool) -> dict[str, Summary]:
    commands: dict[str, Command] = {
        BASELINE: ["find", case.tree, "-printf", r"%s %T@ %p\n"],
        f"stage {case.words[0]}": [os.environ["STAGE_PROGRAM"], *case.words],
    }
    trials = {tool: partial(site.trial, words, is_cold=is_cold) for tool, words in commands.items()}
    return {tool: summarise(costs) for tool, costs in interleave(trials, rounds).items()}


def parse_options() -> argparse.Namespace:
    parser = option_parser("team", __doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="default: all")
    parser.add_argument("--runs", type=positive, default=200, help="for ls (default: 200)")
    parser.add_argument("--items", type=positive, default=5000, help="for du (default: 5000)")
    parser.add_argument("--warm", action="store_true", help="never empty the caches")
    options = parser.parse_args()
    if options.runs < 2:
        parser.error("--runs must be at least 2")
    return options


def main() -> int:
    options = parse_options()
    # Without drop_caches the metadata stays warm, and that is nearly all that these commands read.
    empties = not options.warm and machine.cooling() == "drop_caches"
    caches = ["warm", "emptied"] if empties else ["warm"]
    print(f"{machine.describe(options.dir)}; caches {', then '.join(caches)}.")
    print(f"Rounds: {options.rounds}, after one that is discarded. {LEGEND}", flush=True)
    rows = [["Tree", "Caches", "Command", "Wall s", f"vs {BASELINE}", "CPU s", "Peak MiB"]]
    verdicts = {}
    for name in options.cases:
        with tempfile.TemporaryDirectory(dir=options.dir) as root:
            site = Site(Path(root).resolve())
            for tier in "home", "work", "scratch":
                (site.root / tier).mkdir()
            case = CASES[name](site, options)
            os.sync()
            for cache in caches:
                results = compare(site, case, options.rounds, is_cold=cache == "emptied")
                baseline = results[BASELINE].wall
                for tool, result in results.items():
                    against = "" if tool == BASELINE else result.wall.against(baseline)
                    costs = [str(result.wall), against, str(result.cpu), f"{result.peak_mib:.0f}"]
                    rows.append([case.title, cache, tool, *costs])
                ratio = results[f"stage {name}"].wall.median / baseline.median
                target = f"{name}, caches {cache}: at most {TIMES_FIND_MAX}x {BASELINE}"
                verdicts[f"{target}: {ratio:.2f}x"] = ratio <= TIMES_FIND_MAX
    print(f"\n{markdown(rows)}")
    return 0 if print_verdicts(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
