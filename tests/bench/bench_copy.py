"""Measures `stage` on each engine beside the other copy tools: cold, and until durable.

Every copy is compared with its source. Exits 1 if a target is missed.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import copy_again, copy_bundles, copy_growth, copy_scheduler, machine
from bench.copy_races import race
from bench.options import option_parser, positive
from bench.report import LEGEND
from bench.trials import Finding, Setup
from bench.workloads import WORKLOADS

CASES: dict[str, Callable[[Setup], Finding]] = {
    **{name: partial(race, name) for name in WORKLOADS},
    "scheduler": copy_scheduler.scheduler,
    "verify": copy_again.verify,
    "second-pull": partial(copy_again.second_pull, on_imitation=False),
    "imitation-second-pull": partial(copy_again.second_pull, on_imitation=True),
    "resume": copy_again.resume,
    "bundle": copy_bundles.bundle,
    "imitation-unbundle": copy_bundles.unbundle,
    "more-bytes": copy_growth.more_bytes,
    "more-files": copy_growth.more_files,
    "memory": copy_growth.memory,
}
MAIN_CASES = (
    "imitation-link",
    "imitation-large",
    "imitation-small",
    "large",
    "scheduler",
    "memory",
)


def parse_options() -> argparse.Namespace:
    parser = option_parser("copy", __doc__)
    parser.add_argument(
        "--cases",
        nargs="+",
        choices=CASES,
        help="default: all; those on the imitation need root",
    )
    parser.add_argument(
        "--short",
        action="store_true",
        help="on the imitation, run only the peers that a target names; "
        f"and by default only the cases {', '.join(MAIN_CASES)}",
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="FILE",
        help="another build of stage, which joins the races and the cases scheduler and memory",
    )
    parser.add_argument(
        "--files", type=positive, default=1_000_000, help="in the case memory (default: 1000000)"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies the amount of data")
    parser.add_argument("--chart", type=Path, help="draw the races into this .svg or .png file")
    options = parser.parse_args()
    if not options.cases:
        usual = MAIN_CASES if options.short else CASES
        options.cases = [name for name in usual if os.geteuid() == 0 or "imitation" not in name]
    if options.against and not (options.against.is_file() and os.access(options.against, os.X_OK)):
        parser.error("--against needs an executable file")
    if options.scale <= 0:
        parser.error("--scale must be above zero")
    if os.geteuid() != 0 and any("imitation" in name for name in options.cases):
        parser.error("the imitation needs root")
    if options.chart and not WORKLOADS.keys() & options.cases:
        parser.error(f"--chart needs one of the cases {', '.join(WORKLOADS)}")
    return options


def main() -> int:
    options = parse_options()
    setup = Setup(
        folder=options.dir.resolve(),
        rounds=options.rounds,
        scale=options.scale,
        files=options.files,
        all_peers=not options.short,
        other_program=options.against and options.against.resolve(),
    )
    print(f"{machine.describe(options.dir)}; caches emptied by {machine.cooling()}.")
    print(f"Rounds: {options.rounds}, after a warm-up. {LEGEND}", flush=True)
    findings = []
    for name in options.cases:
        findings.append(finding := CASES[name](setup))
        finding.show()
    if options.chart:
        from bench import chart  # Nothing else needs matplotlib.

        chart.draw([finding for finding in findings if finding.race], options.chart)
    return 0 if all(all(finding.verdicts.values()) for finding in findings) else 1


if __name__ == "__main__":
    sys.exit(main())
