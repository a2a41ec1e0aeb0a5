"""Measures `stage daemon`: its memory over many checkpoints, and what it costs when it is idle.

Trainers that keep two checkpoints each save again as soon as their last has been promoted. Exits 1
if the memory grows, or if an idle daemon takes a thousandth of a CPU.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench import machine
from bench.bench_sweep import SAVES_IN_A_RUN, Site, write_run
from bench.measure import Command
from bench.options import option_parser, positive
from bench.report import markdown, print_verdicts
from support.runs import write_evaluated
from support.trees import age

TRAINERS = 4
PARTS = 10
GROWTH_MAX = 1.1
IDLE_CPU_MAX = 0.001
IDLE_RUNS = 100
USUAL_INTERVAL_SECONDS = 15
SHORT_INTERVAL_SECONDS = 0.05


@contextmanager
def daemon(site: Site, *flags: str) -> Iterator["subprocess.Popen[str]"]:
    """Gives it once its first sweep is over. Its messages must be read, or be few."""
    command: Command = [os.environ["STAGE_PROGRAM"], "daemon", *flags]
    with subprocess.Popen(
        command, env=site.environment(), stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            next(line for line in messages(process) if "swept" in line)
            yield process
        finally:
            process.terminate()
            process.communicate()
    shutil.rmtree(site.root / "home/.local/state/stage/sweeps")


def messages(process: "subprocess.Popen[str]") -> Iterator[str]:
    assert process.stderr
    for line in process.stderr:
        if "warning" in line or "error" in line:
            raise RuntimeError(line)
        yield line
    raise RuntimeError("the daemon has ended")


def resident_mib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / (1 << 20)


def cpu_seconds(pid: int) -> float:
    """By the clock that clock_getcpuclockid() gives, which counts the threads that have ended."""
    return time.clock_gettime(~pid << 3 | 2)


def save(run: Path, step: int) -> None:
    write_evaluated(run, step, eval_loss=1 / step)
    shutil.rmtree(run / f"checkpoint-{step - 2}", ignore_errors=True)


def memory_by_part(site: Site, checkpoints: int) -> list[float]:
    """The median of the resident MiB after each promote, for each tenth of the checkpoints."""
    site.set_up(write_run, 0)
    site.stage("track", site.tracked, "--keep-last", "2", "--keep-best", "1")
    shutil.rmtree(site.root / "home/.local/state/stage/sweeps")
    samples: list[float] = []
    with daemon(site, "--interval", "1ms", "--now") as process:
        for number in range(TRAINERS):
            save(site.tracked / f"run{number}", 1)
        for line in messages(process):
            if promoted := re.match(r"stage: promoted (.*?)/checkpoint-(\d+) ", line):
                samples.append(resident_mib(process.pid))
                if len(samples) == checkpoints:
                    break
                save(Path(promoted[1]), int(promoted[2]) + 1)
    size = checkpoints // PARTS
    return [statistics.median(samples[part * size : (part + 1) * size]) for part in range(PARTS)]


def count_calls(words: Sequence[str | Path]) -> int:
    """Of the calls that look at a name, a folder or a file, as `strace WORDS` sees them."""
    with tempfile.NamedTemporaryFile("r") as log:
        calls = "trace=%file,%fstat,getdents64,pread64"
        subprocess.run([*words[:3], "-qfc", "-o", log.name, "-e", calls, *words[3:]], check=False)
        return int(log.read().splitlines()[-1].split()[3])


def idle_costs(site: Site, seconds: int) -> tuple[float, float, int]:
    """The share of a CPU, the metadata calls per interval, and those of one `find`."""
    site.set_up(write_run, IDLE_RUNS * SAVES_IN_A_RUN * 7)
    shutil.rmtree(site.root / "home/.local/state/stage/sweeps")
    age(site.tracked, 2)
    save(site.tracked / "live", 1)
    with daemon(site) as process:
        time.sleep(USUAL_INTERVAL_SECONDS + 1)  # New folders are listed twice.
        before = cpu_seconds(process.pid)
        time.sleep(seconds)
        share = (cpu_seconds(process.pid) - before) / seconds
    # Under threads, each request is a system call. The clock runs faster, to cover whole back-offs.
    interval = f"{SHORT_INTERVAL_SECONDS * 1000:.0f}ms"
    with daemon(site, "--engine", "threads", "--interval", interval) as process:
        time.sleep(3)
        calls = count_calls(["timeout", "5", "strace", "-p", str(process.pid)])
    find: Command = ["find", site.tracked, "-size", "+1G"]
    return (
        share,
        calls * SHORT_INTERVAL_SECONDS / 5,
        count_calls(["timeout", "60", "strace", *find]),
    )


def parse_options() -> argparse.Namespace:
    parser = option_parser("daemon", __doc__)
    parser.add_argument("--checkpoints", type=positive, default=10_000, help="(default: 10000)")
    parser.add_argument("--idle-seconds", type=positive, default=300, help="(default: 300)")
    options = parser.parse_args()
    if options.checkpoints < PARTS:
        parser.error(f"--checkpoints must be at least {PARTS}")
    return options


def main() -> int:
    options = parse_options()
    print(f"{machine.describe(options.dir)}; one round.", flush=True)
    with tempfile.TemporaryDirectory(dir=options.dir) as name:
        root = Path(name).resolve()
        memory = memory_by_part(Site(root / "busy"), options.checkpoints)
        ends = [f"{(part + 1) * options.checkpoints // PARTS:,}" for part in range(PARTS)]
        rows = [["Checkpoints", *ends], ["Resident MiB", *(f"{mib:.1f}" for mib in memory)]]
        print(f"\n{markdown(rows)}", flush=True)
        share, calls, find_calls = idle_costs(Site(root / "idle"), options.idle_seconds)
    print(
        f"\nIdle over {IDLE_RUNS} old runs and a live one: {calls:.0f} metadata calls an interval,"
    )
    print(f"{calls / find_calls:.4f}x the {find_calls:,} of one find.")
    growth = memory[-1] / memory[0]
    verdicts = {
        f"the last tenth takes at most {GROWTH_MAX}x the memory of the first: {growth:.2f}x": (
            growth <= GROWTH_MAX
        ),
        f"idle, at most {IDLE_CPU_MAX:.1%} of a CPU: {share:.4%}": share <= IDLE_CPU_MAX,
    }
    return 0 if print_verdicts(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
