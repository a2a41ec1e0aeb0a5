"""How time and memory grow with the files and the bytes."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.measure import Cost, measure
from bench.report import Verdict, markdown, summarise, table
from bench.rounds import interleave
from bench.trials import (
    ENGINES,
    Finding,
    Setup,
    at_most,
    builds,
    check_and_remove,
    environment,
    for_engine,
    measure_cold,
    stage,
)
from bench.workloads import KIB, MIB, Site, Workload, laid_out

_BYTES_PER_FILE_MAX = 300
_INODES_MAX = 100


def tenfold(workload: Workload, setup: Setup) -> Finding:
    sizes = {"1x": workload.scaled(setup.scale), "10x": workload.scaled(10 * setup.scale)}
    with ExitStack() as stack:
        sites = {size: stack.enter_context(laid_out(sizes[size], setup.folder)) for size in sizes}
        trials: dict[str, Callable[[], Cost]] = {
            f"{name}, {size}": partial(_copy, engine, site)
            for name, engine in ENGINES.items()
            for size, site in sites.items()
        }
        costs = interleave(trials, setup.rounds, warm_up=list(trials)[:1])
    found = {name: summarise(its_costs) for name, its_costs in costs.items()}
    verdicts: dict[str, Verdict] = {}
    for name in ENGINES:
        more, less = found[f"{name}, 10x"], found[f"{name}, 1x"]
        memory = {f"under 256 MiB: {more.peak_mib:.0f} MiB": more.peak_mib < 256}
        verdicts |= for_engine(name, [at_most("time", more.wall, 11, less.wall), memory])
    return Finding(
        f"From {sizes['1x']} to {sizes['10x']}", table(found, next(iter(found))), verdicts
    )


def more_bytes(setup: Setup) -> Finding:
    return tenfold(Workload(4, 50 * MIB), setup)


def more_files(setup: Setup) -> Finding:
    return tenfold(Workload(4_000, 4 * KIB), setup)


def memory(setup: Setup) -> Finding:
    """One run of each, in memory: a peak hardly varies, and a million files take long."""
    many = Workload(setup.files, 64).scaled(setup.scale)
    few = many.scaled(1 / 1000)
    (before, _), (after, inodes) = _peaks_mib(few, setup), _peaks_mib(many, setup)
    rows = [["Command", f"MiB, {few.files:,} files", f"MiB, {many.files:,} files", "Bytes a file"]]
    verdicts = {f"bundled, under {_INODES_MAX} inodes: {inodes}": inodes < _INODES_MAX}
    for name in before:
        per_file = (after[name] - before[name]) * MIB / max(1, many.files - few.files)
        rows.append([name, f"{before[name]:.0f}", f"{after[name]:.0f}", f"{per_file:.0f}"])
        target = f"{name}, under {_BYTES_PER_FILE_MAX} bytes a file: {per_file:.0f}"
        if name.startswith("stage"):
            verdicts[target] = per_file < _BYTES_PER_FILE_MAX
    return Finding("Peak memory", markdown(rows), verdicts)


def _copy(engine: str, site: Site) -> Cost:
    cost = measure_cold([stage(engine, "copy", site.root / "source", site.root / "copy")], site)
    check_and_remove(site)
    return cost


def _peaks_mib(workload: Workload, setup: Setup) -> tuple[dict[str, float], int]:
    """Also counts the inodes of the bundled item. The slow commands run only on one engine."""
    with laid_out(workload, Path("/dev/shm")) as site:
        source, fast = site.root / "source", site.root / "fast"
        item = "fast/pretrained_models/source"
        fast.mkdir()
        commands = {"stage (auto), pull": stage("auto", "pull", source)}
        for name, command in builds(setup, "pull", source).items():
            commands[f"{name}, second pull"] = command
        for name, command in builds(setup, "verify", site.root / item).items():
            commands[f"{name}, verify"] = command
        variables = environment(site) | {"FAST": str(fast)}
        peaks = {name: measure([command], variables).peak_mib for name, command in commands.items()}
        check_and_remove(site, item)
        bundled = site.root / "bundled"
        commands = {
            "stage (auto), bundle": stage("auto", "copy", source, bundled, "--bundle"),
            "stage (auto), pull of the bundle": stage("auto", "pull", bundled, "--as", "source"),
        }
        for name, command in commands.items():
            peaks[name] = measure([command], variables).peak_mib
        check_and_remove(site, item)
        return peaks, len(list(bundled.rglob("*"))) + 1
