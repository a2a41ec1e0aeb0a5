"""Holds a command still at a random moment of its work, however busy the machine is.

A moment is not a time but one of the system calls of the command's main thread, drawn from a
rehearsal. Other threads and the ring are then at whatever they are at.
"""

import random
import re
from dataclasses import dataclass
from pathlib import Path

from support.process import Process
from support.site import Site, Word
from support.waiting import wait_until

# Their number depends on how the threads happen to meet.
_UNSTEADY_CALLS = {"futex", "mmap", "mprotect", "munmap", "madvise", "brk", "rt_sigprocmask"}


@dataclass(frozen=True)
class Moment:
    call: str
    count: int  # Just after the main thread has made so many of them.


def rehearse(site: Site, words: list[Word], log: Path) -> list[Moment]:
    """Runs `stage WORDS`, and gives its moments from the start of its engine on."""
    site.run(*words, wrapper=["strace", "-o", log, "-e", "raw=all"])
    calls = re.findall(r"^(\w+)\(", log.read_text(), re.MULTILINE)
    counts = dict.fromkeys(calls, 0)
    moments = []
    for call in calls:
        counts[call] += 1
        moments.append(Moment(call, counts[call]))
    working = moments[calls.index("eventfd2") : calls.index("exit_group")]
    return [moment for moment in working if moment.call not in _UNSTEADY_CALLS]


def draw(moments: list[Moment], count: int, chance: random.Random) -> list[Moment]:
    """One from each of `count` equal stretches."""
    return [moments[int((n + chance.random()) * len(moments) / count)] for n in range(count)]


def run_until(site: Site, words: list[Word], moment: Moment, log: Path) -> Process:
    """Returns once the command stands still, or has ended with fewer calls than in rehearsal."""
    log.unlink(missing_ok=True)
    stop = f"inject={moment.call}:signal=STOP:when={moment.count}"
    tracer: list[Word] = ["strace", "-D", "-o", log, "-e", f"trace={moment.call}", "-e", stop]
    process = site.start(*words, wrapper=[*tracer, "-e", "raw=all"], cwd="/")
    wait_until(
        lambda: not process.is_running() or (log.exists() and "stopped by" in log.read_text()),
        "it has stopped",
    )
    return process
