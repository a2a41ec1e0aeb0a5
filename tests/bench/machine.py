"""The machine under a benchmark: what it is, how busy it is, and its page cache."""

import os
import platform
import re
import subprocess
from pathlib import Path

_DROP_CACHES = Path("/proc/sys/vm/drop_caches")


def describe(folder: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    file_system = subprocess.check_output(["df", "--output=fstype", folder], text=True).split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} CPUs ({model[1] if model else platform.machine()}), "
        f"Linux {platform.release()}, {file_system}"
    )


def cooling() -> str:
    """How make_cold() works here."""
    return "drop_caches" if _may_drop_caches() else "fadvise (metadata stays warm)"


def busy_seconds() -> float:
    """The time that all CPUs have worked since boot: not idle, waiting for I/O, or stolen."""
    user, nice, system, _idle, _iowait, irq, softirq = map(
        int, Path("/proc/stat").read_text().split()[1:8]
    )
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def make_cold(folder: Path) -> None:
    """Finishes all earlier writes, and takes the files under `folder` out of the page cache."""
    os.sync()
    if _may_drop_caches():
        _DROP_CACHES.write_text("3")
        return
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _may_drop_caches() -> bool:
    return os.access(_DROP_CACHES, os.W_OK)
