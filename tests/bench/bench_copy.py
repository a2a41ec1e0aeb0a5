"""Times `stage copy` on each engine beside cp, rsync and rclone: cold, and until durable.

Every copy is compared with its source. Exits 1 if a target of the `large` workload is missed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench import machine
from bench.measure import Command, Cost, measure
from bench.options import option_parser
from bench.report import LEGEND, Summary, print_verdicts, summarise, table
from bench.rounds import interleave
from bench.workloads import WORKLOADS, Site, Workload, laid_out

BASELINE = "cp -r"
ENGINES = {"stage (uring)": "uring", "stage (threads)": "threads"}
WORKLOAD_WITH_TARGETS = "large"
CPU_SHARE_MAX = 0.5
PEAK_MIB_MAX = 256

# rclone's defaults suit a disk; on a slow file system its users raise them.
RCLONE_TUNING = ["--transfers=32", "--checkers=32", "--multi-thread-cutoff=16M"]


def tools(workload: Workload, source: Path, copy: Path) -> dict[str, list[Command]]:
    """The commands by which each tool makes a durable copy. stage syncs by itself."""
    stage = os.environ["STAGE_PROGRAM"]
    sync: Command = ["sync", "--file-system", copy]
    tuning = RCLONE_TUNING if workload.on_imitation else []
    commands: dict[str, list[Command]] = {
        BASELINE: [["cp", "-r", source, copy], sync],
        "rsync -a": [["rsync", "-a", f"{source}/", copy], sync],
        "rclone, tuned" if tuning else "rclone": [
            ["rclone", "copy", "--quiet", *tuning, source, copy],
            sync,
        ],
    }
    for name, engine in ENGINES.items():
        commands[name] = [[stage, "copy", source, copy, "--engine", engine, "--quiet"]]
    return commands


def trial(commands: list[Command], site: Site, home: Path) -> Cost:
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}  # No tool finds its settings.
    machine.make_cold(site.root / "source")
    # Reading a program from disk is no part of a copy.
    for program, *_ in commands:
        subprocess.run([program, "--version"], env=environment, capture_output=True, check=True)
    cost = measure(commands, environment)
    subprocess.run(
        ["diff", "-rq", "--exclude=.stage", site.backing / "source", site.backing / "copy"],
        check=True,
    )
    shutil.rmtree(site.root / "copy")
    return cost


def run_workload(workload: Workload, folder: Path, rounds: int) -> dict[str, Summary]:
    with laid_out(workload, folder) as site, tempfile.TemporaryDirectory(dir=folder) as home:
        trials = {
            name: partial(trial, commands, site, Path(home))
            for name, commands in tools(workload, site.root / "source", site.root / "copy").items()
        }
        return {name: summarise(costs) for name, costs in interleave(trials, rounds).items()}


def verdicts(stage: Summary, cp: Summary) -> dict[str, bool]:
    """Whether each target is met. Only wall time has the benefit of a tie."""
    return {
        f"no slower than cp: {stage.wall.against(cp.wall)}": (
            stage.wall.median <= cp.wall.median or stage.wall.ties_with(cp.wall)
        ),
        f"at most {CPU_SHARE_MAX}x the CPU seconds of cp: {stage.cpu.against(cp.cpu)}": (
            stage.cpu.median <= CPU_SHARE_MAX * cp.cpu.median
        ),
        f"under {PEAK_MIB_MAX} MiB: {stage.peak_mib:.0f} MiB": stage.peak_mib < PEAK_MIB_MAX,
    }


def report_targets(summaries: dict[str, Summary]) -> bool:
    return print_verdicts(
        {
            f"{name}, {target}": is_met
            for name in ENGINES
            for target, is_met in verdicts(summaries[name], summaries[BASELINE]).items()
        }
    )


def parse_options() -> argparse.Namespace:
    parser = option_parser("copy", __doc__)
    parser.add_argument(
        "--workloads",
        nargs="+",
        choices=[*WORKLOADS, "all"],
        default=[WORKLOAD_WITH_TARGETS],
        help=f"default: {WORKLOAD_WITH_TARGETS}; those on the imitation need root",
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of data")
    options = parser.parse_args()
    if "all" in options.workloads:
        options.workloads = list(WORKLOADS)
    if options.scale <= 0:
        parser.error("--scale must be above zero")
    if os.geteuid() != 0 and any(WORKLOADS[name].on_imitation for name in options.workloads):
        parser.error("the imitation needs root")
    return options


def main() -> int:
    options = parse_options()
    print(f"{machine.describe(options.dir)}; caches emptied by {machine.cooling()}.")
    print(f"Rounds: {options.rounds}, after one that is discarded. {LEGEND}", flush=True)
    all_met = True
    for name in options.workloads:
        workload = WORKLOADS[name].scaled(options.scale)
        summaries = run_workload(workload, options.dir.resolve(), options.rounds)
        print(f"\n{workload}\n\n{table(summaries, BASELINE)}", flush=True)
        if name == WORKLOAD_WITH_TARGETS:
            all_met = report_targets(summaries)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
