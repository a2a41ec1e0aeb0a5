"""`stage copy` beside the other copy tools and fio."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from bench.machine import make_cold
from bench.measure import Command, Cost
from bench.peers import CP, PARALLEL_CP, RCLONE, RSYNC, fio, peers
from bench.report import Summary, summarise, table
from bench.rounds import interleave
from bench.trials import (
    ENGINES,
    Finding,
    Setup,
    at_most,
    check_and_remove,
    for_engine,
    measure_cold,
    stage,
)
from bench.workloads import MIB, WORKLOADS, Site, Workload, laid_out

FIO = "fio"
_LOGIN_CPU_SECONDS = 600


def race(name: str, setup: Setup) -> Finding:
    workload = WORKLOADS[name].scaled(setup.scale)
    with laid_out(workload, setup.folder) as site:
        source, copy = site.root / "source", site.root / "copy"
        tools = peers(workload, source, copy)
        tools |= {tool: [stage(engine, "copy", source, copy)] for tool, engine in ENGINES.items()}
        trials: dict[str, Callable[[], Cost]] = {
            tool: partial(_copy, commands, site) for tool, commands in tools.items()
        }
        if workload.file_bytes >= MIB and not workload.on_imitation:
            trials[FIO] = partial(_find_limit, site)
        # Only the memory and the disk need warming up, and the quick tools will do for that.
        costs = interleave(trials, setup.rounds, warm_up=[PARALLEL_CP, *ENGINES])
    found = {tool: summarise(its_costs) for tool, its_costs in costs.items()}
    verdicts: dict[str, bool] = {}
    for tool in ENGINES:
        verdicts |= for_engine(tool, _targets(workload, found[tool], found))
    return Finding(str(workload), table(found, CP), verdicts, found)


def _copy(commands: list[Command], site: Site) -> Cost:
    cost = measure_cold(commands, site)
    check_and_remove(site)
    return cost


def _find_limit(site: Site) -> Cost:
    make_cold(site.root)
    cost = fio(site.root / "source", site.root / "copy")
    shutil.rmtree(site.root / "copy")
    return cost


def _targets(
    workload: Workload, ours: Summary, found: Mapping[str, Summary]
) -> Iterator[dict[str, bool]]:
    def time_against(peer: str, times_as_fast: float) -> dict[str, bool]:
        return at_most(f"time against {peer}", ours.wall, 1 / times_as_fast, found[peer].wall)

    fastest = min(found.keys() - {FIO, *ENGINES}, key=lambda peer: found[peer].wall.median)
    is_large = workload.file_bytes >= MIB
    if workload.on_imitation and is_large:
        yield from (time_against(CP, 20), time_against(PARALLEL_CP, 4), time_against(RCLONE, 4))
    elif workload.on_imitation:
        yield from (time_against(CP, 2), time_against(fastest, 1))
    elif not is_large:
        yield time_against(fastest, 1.2)
    else:
        yield from (time_against(FIO, 0.9), time_against(fastest, 1))
        cpu = ours.machine_cpu
        terabytes = workload.files * workload.file_bytes / 1e12 * _LOGIN_CPU_SECONDS / cpu.median
        what = f"machine CPU ({terabytes:.2f} TB in 10 CPU minutes) against {CP}"
        yield at_most(what, cpu, 1 / 3, found[CP].machine_cpu)
        yield at_most(f"machine CPU against {RSYNC}", cpu, 1 / 8, found[RSYNC].machine_cpu)
    yield {f"under 256 MiB: {ours.peak_mib:.0f} MiB": ours.peak_mib < 256}
