"""Times a push over ssh beside one rsync: cold, and until durable. Needs root.

The server is a real OpenSSH on loopback, so both ends share this machine's CPUs and disk. Every
copy is compared with its source. Exits 1 if `stage` is slower than rsync to a host with a shell.
"""

import argparse
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from bench import machine
from bench.measure import Command, Cost, measure
from bench.options import option_parser
from bench.report import LEGEND, Summary, print_verdicts, summarise, table
from bench.rounds import interleave
from bench.workloads import WORKLOADS, Workload, laid_out
from support.site import ANN
from support.sshd import Server, sshd

BASELINE = "rsync -a"
STAGE = "stage"
NAMES = ["large", "small"]


def tools(source: Path, copy: Path) -> dict[str, list[Command]]:
    """The commands by which each makes a durable copy. A mover can sync only file by file."""
    stage: Command = [os.environ["STAGE_PROGRAM"], "copy", "--quiet", source]
    rsync: Command = ["rsync", "-a", f"{source}/"]
    sync: Command = ["sync", "--file-system", copy]
    return {
        BASELINE: [[*rsync, f"login:{copy}"], sync],
        "rsync -a, AES-GCM": [
            [*rsync, "--rsh=ssh -c aes128-gcm@openssh.com", f"login:{copy}"],
            sync,
        ],
        STAGE: [[*stage, f"login:{copy}"]],
        "rsync -a --fsync, to a mover": [[*rsync, "--fsync", f"mover:{copy}"]],
        "stage, to a mover": [[*stage, f"mover:{copy}"]],
    }


def trial(commands: list[Command], server: Server, source: Path, copy: Path) -> Cost:
    home = source.with_name("home")
    environment = server.environment | {"HOME": str(home)}
    home.mkdir()
    machine.make_cold(source)
    # Reading the programs from disk is no part of a copy.
    for words in ([commands[0][0], "--version"], ["ssh", "mover", "rsync", "--version"]):
        subprocess.run(words, env=environment, capture_output=True, check=True)
    cost = measure(commands, environment)
    subprocess.run(["diff", "-rq", "--exclude=.stage", source, copy], check=True)
    for folder in (copy, home):
        shutil.rmtree(folder)
    return cost


def run_workload(workload: Workload, options: argparse.Namespace) -> dict[str, Summary]:
    with laid_out(workload, options.dir.resolve()) as site, sshd() as server:
        for folder in (site.root.parent, site.root):
            folder.chmod(0o755)
        source, copy = site.root / "source", site.root / "far/copy"
        copy.parent.mkdir()
        os.chown(copy.parent, ANN.uid, ANN.uid)
        trials = {
            name: partial(trial, commands, server, source, copy)
            for name, commands in tools(source, copy).items()
            if options.all_tools or name in (BASELINE, STAGE)
        }
        costs = interleave(trials, options.rounds)
        return {name: summarise(each) for name, each in costs.items()}


def parse_options() -> argparse.Namespace:
    parser = option_parser("remote", __doc__)
    parser.add_argument("--workloads", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of data")
    parser.add_argument(
        "--all-tools", action="store_true", help="add a mover, and rsync with stage's cipher"
    )
    options = parser.parse_args()
    if options.scale <= 0:
        parser.error("--scale must be above zero")
    if os.geteuid() != 0:
        parser.error("the ssh server needs root")
    return options


def main() -> int:
    options = parse_options()
    print(f"{machine.describe(options.dir)}; caches emptied by {machine.cooling()}.")
    print(f"Rounds: {options.rounds}, after one that is discarded. {LEGEND}")
    print(
        "Only the machine's CPU seconds count ssh's shared connection and the server.", flush=True
    )
    verdicts = {}
    for name in options.workloads:
        workload = WORKLOADS[name].scaled(options.scale)
        summaries = run_workload(workload, options)
        print(f"\n{workload}\n\n{table(summaries, BASELINE)}", flush=True)
        ours, theirs = summaries[STAGE].wall, summaries[BASELINE].wall
        verdicts[f"{name} files, no slower than rsync: {ours.against(theirs)}"] = (
            ours.median <= theirs.median or ours.ties_with(theirs)
        )
    return 0 if print_verdicts(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
