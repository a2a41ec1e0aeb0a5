"""Counts the metadata calls of commands, for bench_calls.py and for e2e/test_growth.py.

Whatever a command finds on a site was made by `stage` itself, so nothing here forges a record.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.lifecycle import steps_in, write_data, write_saves
from support.samples import write_model
from support.site import Site, Word
from support.trees import age

IDLE_PULL_MAX = 140
IDLE_PULL_IN_A_JOB_MAX = 160  # It also looks up which item the job was given.
BESIDE_MANY_MAX = 1.2

MEMORY = Path("/dev/shm")

_METADATA_CALLS = ("openat", "statx", "newfstatat", "getdents64")
_AMPLE_BUDGET = {"shared": True, "budget": "1TiB"}


@contextmanager
def new_site(program: Path, parent: Path = MEMORY) -> Iterator[Site]:
    with ExitStack() as cleanup:
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=parent))).resolve()
        root.chmod(0o755)
        yield Site(program, "threads", root, None, cleanup)


def in_job(number: int) -> dict[str, str]:
    return {"SLURM_JOB_ID": str(number), "SLURM_CLUSTER_NAME": "cluster"}


def _start(
    site: Site, words: Sequence[Word], env: Mapping[str, Word] | None, wrapper: Sequence[Word]
) -> subprocess.Popen[str]:
    """The only programs on the PATH are those in the home's `bin`, so no real Slurm is asked."""
    return subprocess.Popen(
        [*wrapper, site.program, words[0], "--engine", site.engine, *words[1:]],
        env={**site.environment(), "PATH": site.home / "bin", **(env or {})},
        cwd=site.outside,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        umask=0o022,
    )


def run(
    site: Site, *words: Word, env: Mapping[str, Word] | None = None, wrapper: Sequence[Word] = ()
) -> None:
    """Unlike Site.run(), this has no time limit and keeps no descriptor open afterwards.

    The command's input ends once a watch says that it is idle. A trainer that ended sooner would
    race with the watch, and the number of passes over the run would vary.
    """
    with _start(site, words, env, wrapper) as process:
        assert process.stdin
        assert process.stderr
        messages = ""
        for line in process.stderr:
            messages += line
            if "waiting for the next checkpoint" in line:
                process.stdin.close()
    if process.returncode != 0:
        raise RuntimeError(f"{words} gave exit {process.returncode}:\n{messages}")


def count_calls(site: Site, *words: Word, env: Mapping[str, Word] | None = None) -> int:
    """The metadata calls of the command and its children, with those of the program's loader.

    strace cannot tell what is asked of io_uring, so there every request counts, of whatever kind.
    """
    log = site.outside / "calls.log"
    strace: list[Word] = [_installed("strace"), "-f", "--seccomp-bpf", "-o", log]
    # Asking for a status keeps each call on one line, even while other threads make theirs.
    strace += ["--status=successful,failed", f"--trace=io_uring_enter,{','.join(_METADATA_CALLS)}"]
    run(site, *words, env=env, wrapper=strace)
    calls = 0
    with log.open(errors="replace") as lines:
        for line in lines:
            if submitted := re.match(r"\d+ +io_uring_enter\(.* = (\d+)", line):
                calls += int(submitted[1])
            elif call := re.match(r"\d+ +(\w+)\(", line):
                calls += call[1] in _METADATA_CALLS
    if calls == 0:
        raise RuntimeError("strace saw no calls")
    return calls


def idle_pull(site: Site, env: Mapping[str, Word] | None = None) -> int:
    """The calls of a pull of six files that were pulled before."""
    model = write_model(site.work / "models/sharded", shards=4)
    age(model, days=1)
    run(site, "pull", model.name, env=env)
    return count_calls(site, "pull", model.name, env=env)


def add_leased_items(site: Site, count: int) -> None:
    """Pulls items into `fast`, which leaves a lease on each."""
    sources = [write_data(site.work / f"others/item{number}", 64) for number in range(count)]
    for source in sources:
        age(source, days=1)
    _in_parallel(lambda number: run(site, "pull", sources[number]), count)


def remove_leases(site: Site) -> None:
    for hold in site.fast.glob(".stage/holds/*"):
        if hold.is_dir():
            shutil.rmtree(hold)
        else:
            hold.unlink()


def add_pulled_items(site: Site, count: int) -> None:
    add_leased_items(site, count)
    remove_leases(site)


def add_promoted_items(site: Site, count: int) -> None:
    if count:
        write_saves(site.scratch / "others/long", *range(1, count + 1), days=1)
        run(site, "promote", site.scratch / "others/long", "--all")


def add_leases(site: Site, count: int) -> None:
    """Pulls the item `popular` into `fast`, once in each of `count` jobs."""
    source = write_data(site.work / "others/popular", 64)
    age(source, days=1)
    run(site, "pull", source)
    _in_parallel(lambda number: run(site, "pull", source, env=in_job(number + 1)), count)


def add_tracked_runs(site: Site, count: int) -> None:
    def track(number: int) -> None:
        folder = site.scratch / f"others/run{number}"
        folder.mkdir(parents=True)
        run(site, "track", folder, "--keep-last", "2")

    _in_parallel(track, count)


CROWDS: dict[str, Callable[[Site, int], None]] = {
    "pulled-items": add_pulled_items,
    "promoted-items": add_promoted_items,
    "leases-on-one": add_leases,
    "a-lease-on-each": add_leased_items,
    "tracked-runs": add_tracked_runs,
}


def work_on_one_thing(site: Site, name: str) -> dict[str, int]:
    """The calls of each command on a model or a run whose name starts with the new `name`.

    Each command first runs on another one, so that what is made once for a site does not count.
    """

    def model(suffix: str) -> str:
        age(write_model(site.work / "models" / (name + suffix)), days=1)
        return name + suffix

    def commands(suffix: str) -> dict[str, list[Word]]:
        item = site.pulled / model(suffix)
        training = site.scratch / "runs" / item.name
        write_saves(training, 1, days=1)
        watch_options = ["--keep-last", "2", "--interval", "1h", "--verbose"]
        trainer = [_installed("timeout"), "300", _installed("cat")]
        return {
            "pull": ["pull", item.name],
            "second pull": ["pull", item.name],
            "ls": ["ls", item],
            "rm": ["rm", item],
            "watch": ["watch", training, *watch_options, "--", *trainer],
        }

    site.configure(tiers={})
    for words in commands("-a").values():
        run(site, *words)
    calls = {command: count_calls(site, *words) for command, words in commands("-b").items()}
    if (site.pulled / f"{name}-b").exists() or steps_in(site.promoted / f"{name}-b") != [1]:
        raise RuntimeError("rm or watch has not done its work")
    site.configure(tiers={"fast": _AMPLE_BUDGET, "work": _AMPLE_BUDGET})
    first, second = commands("-c"), commands("-d")
    for command in ("pull", "watch"):
        run(site, *first[command])
        calls[f"{command} with a budget"] = count_calls(site, *second[command])
    return calls


def promote_all(site: Site, checkpoints: int, *, has_budget: bool) -> int:
    """The calls that it takes to promote a whole run to the shared tier `work`."""
    site.configure(tiers={"work": _AMPLE_BUDGET} if has_budget else {})
    training, steps = site.scratch / "runs/ft", list(range(1, checkpoints + 1))
    write_saves(training, *steps, days=1)
    calls = count_calls(site, "promote", training, "--all")
    if steps_in(site.promoted / training.name) != steps:
        raise RuntimeError("promote has left out a checkpoint")
    return calls


def dropping_sweep(site: Site, checkpoints: int, *, has_budget: bool) -> int:
    """The calls of a sweep that drops that many checkpoints in the shared tier `work`."""
    site.configure(tiers={"work": _AMPLE_BUDGET} if has_budget else {})
    training = site.work / "runs/ft"
    write_saves(training, *range(1, checkpoints + 2), days=1)
    run(site, "track", training, "--keep-last", "1")
    calls = count_calls(site, "sweep")
    if steps_in(training) != [checkpoints + 1]:
        raise RuntimeError("the sweep has not dropped all but the last checkpoint")
    return calls


WORK_ON_MANY = {"promote --all": promote_all, "dropping sweep": dropping_sweep}


def _in_parallel(work: Callable[[int], None], count: int) -> None:
    # There are more workers than CPUs, since a command spends some of its time waiting.
    with ThreadPoolExecutor(3 * len(os.sched_getaffinity(0))) as pool:
        list(pool.map(work, range(count)))


def _installed(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise RuntimeError(f"{program} is not installed")
    return path
