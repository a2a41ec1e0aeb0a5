"""Reads what a sweep did, lets time pass in `stage`'s records, and stops it at a chosen rename."""

import json
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support.process import Process
from support.samples import write, write_checkpoint, write_files
from support.site import Site, Word
from support.trees import DAY_SECONDS, age, names
from support.waiting import wait_until

# An age at which data on scratch is within `rescue_before` of the purge.
DUE_DAYS = 35

# The size of what write_data() writes.
DATA_BYTES = 100 << 10

_RENAMES = "renameat,renameat2"


def write_saves(run: Path, *steps: int, days: float = 0) -> list[Path]:
    """A Trainer's checkpoints, saved `days` ago."""
    saves = [write_checkpoint(run, step) for step in steps]
    for save in saves:
        age(save, days)
    return saves


def write_data(folder: Path, size: int = DATA_BYTES, *, seed: int = 0) -> Path:
    """A folder of one file, whose bytes depend on the folder's name."""
    return write_files(folder, f"{folder.name}.dat", size=size, seed=seed)


def limit_work(site: Site, used: str, limit: str) -> None:
    """Gives `work` a quota, and makes it the only tier to rescue to."""
    tiers = {"work": {"quota_command": f"echo {used} {limit}"}, "scratch": {"rescue_to": ["work"]}}
    site.configure(tiers=tiers)


def date_in(days: int) -> str:
    """The date in UTC, as `ends` takes it."""
    return time.strftime("%Y-%m-%d", time.gmtime(time.time() + days * DAY_SECONDS))


def steps_in(run: Path) -> list[int]:
    """The steps of the Trainer's checkpoints that lie in `run`."""
    saves = (name for name in names(run) if name.startswith("checkpoint-"))
    return sorted(int(name.removeprefix("checkpoint-").partition("@")[0]) for name in saves)


def actions(report: Any) -> list[tuple[str, Path]]:
    return [(step["action"], Path(step["path"])) for step in report["steps"]]


def sweep(site: Site, *flags: Word, **options: Any) -> list[tuple[str, Path]]:
    """Sweeps, and gives each step's action and path."""
    return actions(site.json("sweep", *flags, **options))


def trash(site: Site) -> dict[Path, Path]:
    """Where each entry of the user's trash came from, and where it lies."""
    entries = site.json("restore")["trash"]
    return {Path(entry["path"]): Path(entry["in_trash"]) for entry in entries}


def trash_folder(site: Site, tier: Path) -> Path:
    return tier / f".stage/user-{site.user.uid if site.user else os.getuid()}/trash"


def age_trash(site: Site, tier: Path, days: float) -> None:
    """Makes each removal in `tier` older by `days`."""
    age_trash_folder(trash_folder(site, tier), days)


def age_trash_folder(folder: Path, days: float) -> None:
    for entry in list(folder.glob("1.*")):
        version, fate, seconds, rest = entry.name.split(".", 3)
        earlier = int(seconds) - int(days * DAY_SECONDS)
        entry.rename(entry.with_name(f"{version}.{fate}.{earlier}.{rest}"))


def age_leases(tier: Path, days: float) -> None:
    """Makes the term of each lease in `tier` start `days` ago."""
    age(tier / ".stage/holds", days)


def pull_unleased(site: Site, *words: Word) -> Path:
    """Pulls, and then sets all leases in `fast` and `work` back by two days, which ends them."""
    item = site.pull(*words)
    for tier in (site.fast, site.work):
        for lease in tier.glob(".stage/holds/*.json"):
            earlier = lease.stat().st_mtime - 2 * DAY_SECONDS
            os.utime(lease, (earlier, earlier))
    return item


def age_records(folder: Path, field: str, days: float) -> None:
    """Sets back a time in each of the JSON records in `folder`."""
    records = list(folder.glob("*.json"))
    assert records, f"no record in {folder}"
    for record in records:
        document = json.loads(record.read_text())
        document[field] -= int(days * DAY_SECONDS * 1e9)
        record.write_text(json.dumps(document))


def user_records(site: Site) -> Path:
    return site.home / "state/stage"


def write_program(path: Path, script: str) -> Path:
    write(path, f"#!/bin/sh\n{script}\n").chmod(0o755)
    return path


def killed_at_rename(count: int) -> list[Word]:
    """A wrapper that kills the command just before a thread's `count`th rename."""
    inject = f"inject={_RENAMES}:signal=KILL:when={count}"
    return ["strace", "-f", "-o", "/dev/null", "-e", f"trace={_RENAMES}", "-e", inject]


@contextmanager
def paused_once_gone(site: Site, path: Path, *words: Word, **options: Any) -> Iterator[Process]:
    """Holds `stage WORDS` still just after it has renamed `path` away, then lets it run out."""
    log = site.local / "strace.log"
    log.unlink(missing_ok=True)
    tracer: list[Word] = ["strace", "-D", "-f", "-o", log, "-P", path.name]
    tracer += ["-e", f"trace={_RENAMES}", "-e", f"inject={_RENAMES}:signal=STOP:when=1"]
    process = site.start(*words, engine="threads", wrapper=tracer, **options)
    process.wait_until(
        lambda: log.exists() and "stopped by SIGSTOP" in log.read_text(), "it has stopped"
    )
    assert not path.exists()
    yield process

    def has_ended() -> bool:
        process.send(signal.SIGCONT)  # Renaming it back on another thread stops it again.
        return not process.is_running()

    wait_until(has_ended, "it has ended")
