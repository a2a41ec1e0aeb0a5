"""Times a copy on one node and with `--nodes 2`, in jobs of a real Slurm. Needs root.

Each node has a Lustre imitation of its own over the same folder in memory, and so a link of its
own, which its reads and writes share. Every copy is compared with its source. Exits 1 unless two
nodes are 1.6 times as fast as one.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench import machine
from bench.options import option_parser, positive
from bench.report import figure, markdown, print_verdicts
from bench.rounds import interleave
from support.imitation import mount_imitation
from support.samples import MIB, write_files
from support.site import Site
from support.slurm import slurm
from support.slurm_user import SlurmUser

FILES = ("1.dat", "2.dat", "3.dat")  # So that two nodes must divide one.
REQUEST_SECONDS = 0.001
TARGET = 1.6


def start_cluster(stack: ExitStack, options: argparse.Namespace) -> tuple[SlurmUser, Path]:
    """Gives its user, and the folder that the nodes see as `work`."""
    backing = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
    root = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.dir))).resolve()
    site = Site(Path(os.environ["STAGE_PROGRAM"]), "auto", root, None, stack)
    (backing / "work").mkdir()
    nodes = []
    for client in ("client1", "client2"):
        mount = mount_imitation(
            backing, root / client, request_seconds=REQUEST_SECONDS, mib_per_second=options.link
        )
        nodes.append({site.work: stack.enter_context(mount).root / "work"})
    variables = stack.enter_context(slurm(nodes=nodes))
    return SlurmUser(site, {**variables, "PATH": "/usr/bin:/bin"}), backing / "work"


def trial(user: SlurmUser, work: Path, nodes: int) -> float:
    """The command's own seconds, with srun's start but not the job's."""
    copy = ("copy", "--quiet", "work:source", "work:copy", f"--nodes={nodes}")
    result = user.submit("/usr/bin/time", "--format=%e", user.site.program, *copy).wait()
    subprocess.run(["diff", "-rq", "--exclude=.stage", work / "source", work / "copy"], check=True)
    shutil.rmtree(work / "copy")
    return float(result.err)  # Fails on a warning too.


def main() -> int:
    parser = option_parser("nodes", __doc__)
    parser.add_argument("--file-mib", type=positive, default=240, help="(default: 240)")
    parser.add_argument("--link", type=positive, default=100, help="MiB/s a node (default: 100)")
    options = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("Slurm and the imitation need root")
    with ExitStack() as stack:
        user, work = start_cluster(stack, options)
        write_files(work / "source", *FILES, size=options.file_mib * MIB)
        trials = {f"--nodes {nodes}": partial(trial, user, work, nodes) for nodes in (1, 2)}
        times = {name: figure(each) for name, each in interleave(trials, options.rounds).items()}
    print(f"{machine.describe(options.dir)}. Medians ± half the range of {options.rounds} rounds.")
    print(f"{len(FILES)} files of {options.file_mib} MiB, and {options.link} MiB/s a node.\n")
    print(markdown([["Copy", "Wall s"], *([name, str(each)] for name, each in times.items())]))
    one, two = times.values()
    target = f"two nodes at least {TARGET} times as fast as one: {one.against(two)}"
    return 0 if print_verdicts({target: one.median >= TARGET * two.median}) else 1


if __name__ == "__main__":
    sys.exit(main())
