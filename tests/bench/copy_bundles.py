"""Many small files as a bundled item, beside parallel cp and tar."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.measure import Command, Cost
from bench.peers import PARALLEL_CP, peers
from bench.report import Verdict, summarise, table
from bench.rounds import interleave
from bench.trials import ENGINES, Finding, Setup, as_fast, builds, for_engine, measure_cold, stage
from bench.workloads import KIB, Site, Workload, laid_out

_FILES = 50_000
# The imitation holds a descriptor for each file that is cached, so cp takes the tree in parts.
_PARTS = 4
_TAR_XF, _TAR_CF = "tar -xf", "tar -cf"

Stages = list[list[Command]]  # Each stage starts cold, and their times are added up.


def unbundle(setup: Setup) -> Finding:
    """From the imitation to the local disk. Each tool syncs what it has written."""
    workload = Workload(_FILES, 16 * KIB, on_imitation=True).scaled(setup.scale)
    with (
        laid_out(workload, setup.folder) as site,
        tempfile.TemporaryDirectory(dir=setup.folder) as top,
    ):
        source, copy = site.backing / "source", Path(top, "copy")
        for number, folder in enumerate(sorted(source.iterdir())):
            (part := source / f"part{number % _PARTS}").mkdir(exist_ok=True)
            folder.rename(part / folder.name)
        subprocess.run(["tar", "-cf", site.backing / "all.tar", "-C", source, "."], check=True)
        bundling = stage("auto", "copy", source, site.backing / "bundled", "--bundle")
        subprocess.run(bundling, check=True, stdout=subprocess.DEVNULL)
        sync: Command = ["sync", "--file-system", copy]
        archive = site.root / "all.tar"
        each = replace(workload, files=workload.files // _PARTS)
        copies = [
            peers(each, site.root / "source" / part.name, copy / part.name)[PARALLEL_CP][0]
            for part in source.iterdir()
        ]
        tools: dict[str, Stages] = {
            PARALLEL_CP: [[["mkdir", "-p", copy], one, sync] for one in copies],
            _TAR_XF: [[["mkdir", copy], ["tar", "-xf", archive, "-C", copy], sync]],
        }
        for tool, command in builds(setup, "copy", site.root / "bundled", copy).items():
            tools[tool] = [[command]]
        return _race(
            setup, site, tools, copy, f"Unbundling {workload}", {PARALLEL_CP: 10, _TAR_XF: 1}
        )


def bundle(setup: Setup) -> Finding:
    workload = Workload(_FILES, 16 * KIB).scaled(setup.scale)
    with laid_out(workload, setup.folder) as site:
        source, copy = site.root / "source", site.root / "copy"
        archive = copy / "all.tar"
        tar: Command = ["tar", "-cf", archive, "-C", source, "."]
        tools: dict[str, Stages] = {_TAR_CF: [[["mkdir", copy], tar, ["sync", archive]]]}
        for tool, command in builds(setup, "copy", source, copy, "--bundle").items():
            tools[tool] = [[command]]
        return _race(setup, site, tools, copy, f"Bundling {workload}", {_TAR_CF: 1})


def _race(
    setup: Setup,
    site: Site,
    tools: dict[str, Stages],
    copy: Path,
    title: str,
    targets: dict[str, float],
) -> Finding:
    trials: dict[str, Callable[[], Cost]] = {
        tool: partial(_trial, stages, site, copy) for tool, stages in tools.items()
    }
    costs = interleave(trials, setup.rounds, warm_up=list(ENGINES)[:1])
    found = {tool: summarise(its_costs) for tool, its_costs in costs.items()}
    verdicts: dict[str, Verdict] = {}
    for tool in ENGINES:
        speeds = [
            as_fast(peer, found[tool].wall, targets[peer], found[peer].wall) for peer in targets
        ]
        verdicts |= for_engine(tool, speeds)
    return Finding(title, table(found, next(iter(targets))), verdicts)


def _trial(stages: Stages, site: Site, copy: Path) -> Cost:
    costs = [measure_cold(commands, site) for commands in stages]
    source = site.backing / "source"
    if archives := list(copy.glob("*.tar")):
        members = 0
        for archive in archives:
            listing = subprocess.check_output(["tar", "-tf", archive], text=True)
            members += listing.count(".dat\n")
        if members != len(list(source.rglob("*.dat"))):
            raise RuntimeError(f"the archives in {copy} lack files")
    else:
        subprocess.run(["diff", "-rq", "--exclude=.stage", source, copy], check=True)
    shutil.rmtree(copy)
    return Cost(
        sum(cost.wall_seconds for cost in costs),
        sum(cost.cpu_seconds for cost in costs),
        sum(cost.machine_cpu_seconds for cost in costs),
        max(cost.peak_mib for cost in costs),
    )
