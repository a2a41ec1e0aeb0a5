"""The rates that the CPU time of the one scheduler thread would allow, on a node with many CPUs."""

from functools import partial

from bench.machine import make_cold
from bench.measure import Command, main_thread_seconds
from bench.report import Figure, Verdict, figure, markdown
from bench.rounds import interleave
from bench.trials import (
    ENGINES,
    Finding,
    Setup,
    as_fast,
    builds,
    check_and_remove,
    environment,
    for_engine,
)
from bench.workloads import WORKLOADS, Site, Workload, laid_out

_GB_PER_SECOND = 25
_FILES_PER_SECOND = 50_000


def scheduler(setup: Setup) -> Finding:
    """The scheduler runs on the main thread. The program's start is left out of its time."""
    large, small = (WORKLOADS[name].scaled(setup.scale) for name in ("large", "small"))
    rows = [["Work", "Tool", "Thread's CPU ms", "Would allow"]]
    verdicts: dict[str, Verdict] = {}
    for workload, amount, unit, target in (
        (large, large.files * large.file_bytes / 1e9, "GB/s", _GB_PER_SECOND),
        (small, small.files, "files a second", _FILES_PER_SECOND),
    ):
        for name, seconds in _thread_seconds(workload, setup).items():
            ms = Figure(1000 * seconds.median, 1000 * seconds.spread)
            rows.append([str(workload), name, str(ms), f"{Figure(amount, 0).over(seconds)} {unit}"])
            if name in ENGINES:
                allowed = Figure(amount / target, 0)
                verdicts |= for_engine(name, [as_fast(f"{target:,} {unit}", seconds, 1, allowed)])
    return Finding("The scheduler thread's own CPU time, start-up aside", markdown(rows), verdicts)


def _thread_seconds(workload: Workload, setup: Setup) -> dict[str, Figure]:
    with laid_out(workload, setup.folder) as site:
        commands = builds(setup, "copy", site.root / "source", site.root / "copy")
        trials = {name: partial(_copy, command, site) for name, command in commands.items()}
        found = interleave(trials, setup.rounds, warm_up=list(trials)[:1])
    return {name: figure(seconds) for name, seconds in found.items()}


def _copy(command: Command, site: Site) -> float:
    make_cold(site.root)
    # The first start reads the program from disk.
    starts = [main_thread_seconds([command[0], "--version"], environment(site)) for _ in range(3)]
    seconds = main_thread_seconds(command, environment(site))
    check_and_remove(site)
    if seconds <= min(starts):
        raise RuntimeError("the copy cost no more than a start; raise --scale")
    return seconds - min(starts)
