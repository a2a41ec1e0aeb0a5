"""What comes after a first copy: `verify`, a second `pull`, and resuming after a kill."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.machine import make_cold
from bench.measure import Command, Cost
from bench.peers import fio
from bench.report import Figure, Summary, Verdict, markdown, summarise, table
from bench.rounds import interleave
from bench.trials import (
    ENGINES,
    Finding,
    Setup,
    at_most,
    check_and_remove,
    environment,
    for_engine,
    measure_cold,
    stage,
)
from bench.workloads import MIB, WORKLOADS, Site, empty_site, laid_out
from support.samples import write_model

_SHARDS = 30
_KILLED_AT = 0.9
_MORE_ROUNDS = 5  # For what takes milliseconds.
_START_UP_SECONDS = 0.010


def verify(setup: Setup) -> Finding:
    workload = WORKLOADS["large"].scaled(setup.scale)
    with laid_out(workload, setup.folder) as site:
        item = site.root / "copy"
        measure_cold([stage("auto", "copy", site.root / "source", item)], site)

        def find_limit() -> Cost:
            make_cold(item)
            return fio(item)

        trials: dict[str, Callable[[], Cost]] = {"fio": find_limit}
        for name, engine in ENGINES.items():
            trials[name] = partial(measure_cold, [stage(engine, "verify", item)], site)
        found = _summaries(trials, setup.rounds)
    verdicts: dict[str, Verdict] = {}
    for name in ENGINES:
        target = at_most("time against fio", found[name].wall, 1 / 0.9, found["fio"].wall)
        verdicts |= for_engine(name, [target])
    return Finding(f"Verifying {workload}", table(found, "fio"), verdicts)


def second_pull(setup: Setup, *, on_imitation: bool) -> Finding:
    with empty_site(setup.folder, on_imitation=on_imitation) as site:
        model = write_model(site.backing / "work/models/sharded", 8 * MIB, shards=_SHARDS)
        (site.backing / "fast").mkdir()
        source = site.root / model.relative_to(site.backing)
        item = site.root / "fast/pretrained_models/sharded"
        commands: dict[str, Command] = {
            "true": ["true"],
            "find": ["find", source, item, "-printf", "%s %T@\n"],
            "stage --version": [os.environ["STAGE_PROGRAM"], "--version"],
        }
        commands |= {name: stage(engine, "pull", source) for name, engine in ENGINES.items()}
        cold = partial(
            measure_cold, site=site, WORK=str(site.root / "work"), FAST=str(site.root / "fast")
        )
        cold([stage("auto", "pull", source)])
        trials = {name: partial(cold, [command]) for name, command in commands.items()}
        found = _summaries(dict(trials), _MORE_ROUNDS * setup.rounds)
    wall = {name: summary.wall for name, summary in found.items()}
    start_up = _less(wall["stage --version"], wall["true"]).median
    verdicts: dict[str, Verdict] = {
        f"start-up within 10 ms of true: {1000 * start_up:.1f} ms": start_up <= _START_UP_SECONDS
    }
    for name in ENGINES:
        pull, find = _less(wall[name], wall["stage --version"]), _less(wall["find"], wall["true"])
        verdicts |= for_engine(name, [at_most("time against find, start-ups aside", pull, 3, find)])
    rows = [[name, str(Figure(1000 * ms.median, 1000 * ms.spread))] for name, ms in wall.items()]
    title = f"A second pull of {_SHARDS} shards on {'the imitation' if on_imitation else 'disk'}"
    return Finding(title, markdown([["Command", "Wall ms"], *rows]), verdicts)


def resume(setup: Setup) -> Finding:
    workload = WORKLOADS["large"].scaled(setup.scale)
    with laid_out(workload, setup.folder) as site:

        def finish(engine: str, after_bytes: float) -> Cost:
            command = stage(engine, "copy", site.root / "source", site.root / "copy")
            if after_bytes:
                make_cold(site.root)
                _kill_after(command, after_bytes, site)
            cost = measure_cold([command], site)
            check_and_remove(site)
            return cost

        trials: dict[str, Callable[[], Cost]] = {}
        for name, engine in ENGINES.items():
            trials[f"{name}, whole"] = partial(finish, engine, 0)
            trials[f"{name}, resumed"] = partial(
                finish, engine, _KILLED_AT * workload.files * workload.file_bytes
            )
        found = _summaries(trials, setup.rounds)
    verdicts: dict[str, Verdict] = {}
    for name in ENGINES:
        resumed, whole = found[f"{name}, resumed"].wall, found[f"{name}, whole"].wall
        verdicts |= for_engine(name, [at_most("time against a whole copy", resumed, 0.2, whole)])
    title = f"Resuming {workload} after a kill at {_KILLED_AT:.0%}"
    return Finding(title, table(found, next(iter(found))), verdicts)


def _kill_after(command: Command, written_bytes: float, site: Site) -> None:
    with subprocess.Popen(command, env=environment(site), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            written = re.search(
                r"^write_bytes: (\d+)", Path(f"/proc/{process.pid}/io").read_text(), re.M
            )
            if written and int(written[1]) >= written_bytes:
                process.kill()
                return
            time.sleep(0.002)
    raise RuntimeError("the copy ended before it could be killed; raise --scale")


def _less(whole: Figure, part: Figure) -> Figure:
    """Without the spreads, which one slow round would make wider than the difference."""
    return Figure(whole.median - part.median, 0)


def _summaries(trials: dict[str, Callable[[], Cost]], rounds: int) -> dict[str, Summary]:
    return {name: summarise(costs) for name, costs in interleave(trials, rounds).items()}
