"""`stage copy` beside the other copy tools and fio."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from bench.machine import make_cold
from bench.measure import Command, Cost
from bench.peers import CP, PARALLEL_CP, PARALLEL_DD, RCLONE, RSYNC, fio, peers
from bench.report import Summary, Verdict, summarise, table
from bench.rounds import interleave
from bench.trials import (
    ENGINES,
    Finding,
    Setup,
    as_fast,
    at_most,
    builds,
    check_and_remove,
    for_engine,
    measure_cold,
)
from bench.workloads import MIB, WORKLOADS, Site, Workload, laid_out

FIO = "fio"
_LOGIN_CPU_SECONDS = 600
_PEAK_MIB_ON_DISK = 64
_PEAK_MIB_ON_IMITATION = 1024 + _PEAK_MIB_ON_DISK  # The buffers may grow to 1 GiB there.
_PEAK_MIB_OF_SMALL_FILES = 256


def race(name: str, setup: Setup) -> Finding:
    workload = WORKLOADS[name].scaled(setup.scale)
    with laid_out(workload, setup.folder) as site:
        source = site.root / "source"
        copy = (site.backing if workload.into_memory else site.root) / "copy"
        tools = peers(workload, source, copy)
        if workload.on_imitation and not setup.all_peers:
            tools = {peer: tools[peer] for peer in _speed_targets(workload)}
        rivals = list(tools)
        tools |= {tool: [command] for tool, command in builds(setup, "copy", source, copy).items()}
        trials: dict[str, Callable[[], Cost]] = {
            tool: partial(_copy, commands, site) for tool, commands in tools.items()
        }
        if workload.file_bytes >= MIB and not workload.on_imitation:
            trials[FIO] = partial(_find_limit, site)
        # Only the memory and the disk need warming up, and the quick tools will do for that.
        quick_peer = PARALLEL_DD if workload.into_memory else PARALLEL_CP
        costs = interleave(trials, setup.rounds, warm_up=[quick_peer, *ENGINES])
    found = {tool: summarise(its_costs) for tool, its_costs in costs.items()}
    fastest = min(rivals, key=lambda peer: found[peer].wall.median)
    verdicts: dict[str, Verdict] = {}
    for tool, engine in ENGINES.items():
        targets = list(_targets(workload, found[tool], found, fastest))
        if other := found.get(f"other ({engine})"):
            targets.append(as_fast("the other program", found[tool].wall, 1, other.wall))
        verdicts |= for_engine(tool, targets)
    return Finding(str(workload), table(found, rivals[0]), verdicts, found)


def _copy(commands: list[Command], site: Site) -> Cost:
    cost = measure_cold(commands, site)
    check_and_remove(site)
    return cost


def _find_limit(site: Site) -> Cost:
    make_cold(site.root)
    cost = fio(site.root / "source", site.root / "copy")
    shutil.rmtree(site.root / "copy")
    return cost


def _speed_targets(workload: Workload) -> dict[str, float]:
    """How many times as fast as each peer stage should be on the imitation."""
    if workload.into_memory:
        return {PARALLEL_DD: 1}
    if workload.file_bytes >= MIB:
        return {CP: 20, PARALLEL_CP: 4, RCLONE: 4}
    return {PARALLEL_CP: 1.3}


def _targets(
    workload: Workload, ours: Summary, found: Mapping[str, Summary], fastest: str
) -> Iterator[Mapping[str, Verdict]]:
    def speed(peer: str, times: float, role: str = "") -> dict[str, Verdict]:
        return as_fast(role + peer, ours.wall, times, found[peer].wall)

    is_large = workload.file_bytes >= MIB
    if workload.on_imitation:
        yield from (speed(peer, times) for peer, times in _speed_targets(workload).items())
    elif not is_large:
        yield speed(fastest, 1.2, "the fastest peer, ")
    else:
        yield from (speed(FIO, 0.95), speed(fastest, 1, "the fastest peer, "))
        cpu = ours.machine_cpu
        terabytes = workload.files * workload.file_bytes / 1e12 * _LOGIN_CPU_SECONDS / cpu.median
        what = f"machine CPU ({terabytes:.2f} TB in 10 CPU minutes) against {CP}"
        yield at_most(what, cpu, 1 / 4, found[CP].machine_cpu)
        yield at_most(f"machine CPU against {RSYNC}", cpu, 1 / 8, found[RSYNC].machine_cpu)
    peak_mib = _PEAK_MIB_OF_SMALL_FILES
    if is_large:
        peak_mib = _PEAK_MIB_ON_IMITATION if workload.on_imitation else _PEAK_MIB_ON_DISK
    yield {f"under {peak_mib} MiB: {ours.peak_mib:.0f} MiB": ours.peak_mib < peak_mib}
