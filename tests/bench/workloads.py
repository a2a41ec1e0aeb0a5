"""The trees that benchmarks work on, and the file systems that they lie on."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from support.imitation import mount_imitation

KIB = 1 << 10
MIB = 1 << 20

_FILES_PER_FOLDER = 100
_REQUEST_MS = 1
_MIB_MS = 20


@dataclass(frozen=True)
class Workload:
    files: int
    file_bytes: int
    on_imitation: bool = False
    mib_ms: int = _MIB_MS  # What the imitation waits for each MiB.
    into_memory: bool = False  # Only the source is on the imitation.

    def scaled(self, factor: float) -> "Workload":
        """Large files change in size, small ones in number."""
        if self.file_bytes >= MIB:
            return replace(self, file_bytes=max(1, round(self.file_bytes * factor / MIB)) * MIB)
        return replace(self, files=max(1, round(self.files * factor)))

    def __str__(self) -> str:
        unit, unit_name = (MIB, "MiB") if self.file_bytes >= MIB else (KIB, "KiB")
        place = (
            f"an imitation of Lustre ({_REQUEST_MS} ms + {self.mib_ms} ms/MiB)"
            if self.on_imitation
            else "disk"
        )
        place += ", into memory" * self.into_memory
        return f"{self.files:,} x {self.file_bytes // unit} {unit_name} on {place}"


WORKLOADS = {
    "large": Workload(4, 512 * MIB),
    "one-file": Workload(1, 2048 * MIB),
    "small": Workload(20_000, 16 * KIB),
    "imitation-link": Workload(4, 512 * MIB, on_imitation=True, mib_ms=500, into_memory=True),
    "imitation-large": Workload(4, 128 * MIB, on_imitation=True),
    "imitation-small": Workload(1_000, 16 * KIB, on_imitation=True),
}


@dataclass(frozen=True)
class Site:
    """Where a workload lies. Tools work under `root`; `backing` is the same without any delay."""

    root: Path
    backing: Path
    home: Path


@contextmanager
def empty_site(parent: Path, *, on_imitation: bool, mib_ms: int = _MIB_MS) -> Iterator[Site]:
    """Makes a temporary site under `parent`."""
    with ExitStack() as stack:

        def temporary(inside: Path) -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(dir=inside)))

        root = backing = temporary(parent)
        if on_imitation:
            backing = temporary(Path("/dev/shm"))
            # A Lustre client, too, keeps names and attributes that it has fetched.
            stack.enter_context(
                mount_imitation(
                    backing,
                    root,
                    request_seconds=_REQUEST_MS / 1000,
                    mib_seconds=mib_ms / 1000,
                    cache_seconds=1,
                )
            )
        yield Site(root, backing, temporary(parent))


@contextmanager
def laid_out(workload: Workload, parent: Path) -> Iterator[Site]:
    """The same, with the workload's random files in `source`."""
    with empty_site(parent, on_imitation=workload.on_imitation, mib_ms=workload.mib_ms) as mount:
        # Each top-level folder of the imitation is a tier, which no rename can leave.
        site = replace(mount, root=mount.root / "work", backing=mount.backing / "work")
        _write_files(workload, site.backing / "source")
        time.sleep(2)  # stage waits out a fresh file's tick, which would burden the first trial.
        yield site


def _write_files(workload: Workload, top: Path) -> None:
    for number in range(workload.files):
        folder = top / f"{number // _FILES_PER_FOLDER:03}"
        if number % _FILES_PER_FOLDER == 0:
            folder.mkdir(parents=True)
        with (folder / f"{number:05}.dat").open("wb") as file:
            for offset in range(0, workload.file_bytes, MIB):
                file.write(os.urandom(min(MIB, workload.file_bytes - offset)))
