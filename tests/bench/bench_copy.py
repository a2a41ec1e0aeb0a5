"""Measures `stage` on each engine beside the other copy tools: cold, and until durable.

Every copy is compared with its source. Exits 1 if a target is missed.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import chart, copy_again, copy_growth, machine
from bench.copy_races import race
from bench.options import option_parser
from bench.report import LEGEND, print_verdicts
from bench.trials import Finding, Setup
from bench.workloads import WORKLOADS

CASES: dict[str, Callable[[Setup], Finding]] = {
    **{name: partial(race, name) for name in WORKLOADS},
    "verify": copy_again.verify,
    "second-pull": partial(copy_again.second_pull, on_imitation=False),
    "imitation-second-pull": partial(copy_again.second_pull, on_imitation=True),
    "resume": copy_again.resume,
    "more-bytes": copy_growth.more_bytes,
    "more-files": copy_growth.more_files,
    "memory": copy_growth.memory,
}


def parse_options() -> argparse.Namespace:
    parser = option_parser("copy", __doc__)
    parser.add_argument(
        "--cases",
        nargs="+",
        choices=CASES,
        default=[name for name in CASES if os.geteuid() == 0 or "imitation" not in name],
        help="default: all; those on the imitation need root",
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of data")
    parser.add_argument("--chart", type=Path, help="draw the races into this .svg or .png file")
    options = parser.parse_args()
    if options.scale <= 0:
        parser.error("--scale must be above zero")
    if os.geteuid() != 0 and any("imitation" in name for name in options.cases):
        parser.error("the imitation needs root")
    if options.chart and not WORKLOADS.keys() & options.cases:
        parser.error(f"--chart needs one of the cases {', '.join(WORKLOADS)}")
    return options


def main() -> int:
    options = parse_options()
    setup = Setup(options.dir.resolve(), options.rounds, options.scale)
    print(f"{machine.describe(options.dir)}; caches emptied by {machine.cooling()}.")
    print(f"Rounds: {options.rounds}, after a warm-up. {LEGEND}", flush=True)
    findings = []
    for name in options.cases:
        findings.append(finding := CASES[name](setup))
        print(f"\n{finding.title}\n\n{finding.table}")
        print_verdicts(finding.verdicts)
        sys.stdout.flush()
    if options.chart:
        chart.draw([finding for finding in findings if finding.race], options.chart)
    return 0 if all(all(finding.verdicts.values()) for finding in findings) else 1


if __name__ == "__main__":
    sys.exit(main())
