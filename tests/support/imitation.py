"""Mounts the Lustre imitation, whose sources are in lustre_imitation/. Needs root and FUSE.

The imitation refuses rename flags, locks on files, fallocate, O_TMPFILE, copy_file_range and
unaligned direct I/O, and shows times in whole seconds. Each top-level folder of the mount is a
tier that no rename or link can leave. `statfs` still says FUSE, and a lock on a folder never
reaches the imitation. It holds a descriptor per file in use, so `ulimit -Hn` bounds a tree's size.

A folder's `lustre.lov` is inherited by what is made in it. Folders can be given project ids with
quotas, which `statfs`, FS_IOC_FSGETXATTR and the stand-in in lfs.py report.

With quirks it also behaves like NFS, or like a mounted bucket: see lustre_imitation/quirks.h.
"""

import math
import os
import signal
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

QuotaStep = Literal["write", "fsync", "close", "create"]

NFS = ("keeps-open-files", "stale-handles", "no-entry-types")
MOUNTPOINT_S3 = (
    *("no-folder-rename", "no-rename", "no-unlink", "no-links"),
    *("fixed-modes", "writes-in-sequence", "fsync-ends-writing"),
)

_EXIT_SECONDS = 10


@dataclass(frozen=True)
class Counts:
    """What reached the imitation. Reads include the kernel's read-ahead; failures do not count."""

    bytes_read: int = 0
    bytes_written: int = 0
    fsyncs: int = 0


@dataclass(frozen=True)
class Traffic:
    """Requests to the whole mount. The kernel cuts a read into requests of at most 1 MiB."""

    statfs_requests: int
    most_reads_at_once: int


class Imitation:
    """A mounted imitation: `root` shows the files of `backing`. Not thread-safe."""

    def __init__(
        self, root: Path, backing: Path, commands: IO[str], answers: IO[str], pid: int
    ) -> None:
        self._pid = pid
        self.root = root
        self.backing = backing
        self._commands = commands
        self._answers = answers
        self._read_answer()

    def exceed_quota(self, at: QuotaStep, *, after_bytes: int = 0, tier: str = "") -> None:
        """Gives EDQUOT from now on, in the top-level folder `tier` or else everywhere.

        "write" fails once `after_bytes` more have been written, "fsync" on any file, and "close"
        on a file opened for writing. "create" is a quota wholly full: new names fail, and writes.
        """
        self._ask(f"quota {at} {after_bytes} {tier}")

    def lift_quota(self) -> None:
        self._ask("quota never 0")

    def set_project(self, folder: Path, project: int) -> None:
        """Gives `folder` and all below it a project id, which new names inherit.

        A rename of a folder, or a link, into or out of the project is EXDEV. A file can be renamed,
        and takes the new id.
        """
        self._ask(f"project {project} {folder.relative_to(self.root)}")

    def limit_project(
        self, project: int, *, max_bytes: int = 0, max_files: int = 0, freeing_seconds: float = 0
    ) -> None:
        """Sets a project's quota, where 0 is no limit. Folders count as files.

        What is deleted from now on still counts for `freeing_seconds`.
        """
        self._ask(f"limit {project} {max_bytes} {max_files} {freeing_seconds}")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """It answers nothing meanwhile."""
        os.kill(self._pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self._pid, signal.SIGCONT)

    def counts(self, path: Path) -> Counts:
        """The counts of the one file or folder that is now at `path`, under any earlier name."""
        inode = (self.backing / path.relative_to(self.root)).lstat().st_ino
        return self._counts_by_inode().get(inode, Counts())

    def counts_under(self, folder: Path) -> dict[Path, Counts]:
        """The counts of `folder` and of everything that is now below it, touched or not."""
        by_inode = self._counts_by_inode()
        top = self.backing / folder.relative_to(self.root)
        return {
            self.root / path.relative_to(self.backing): by_inode.get(path.lstat().st_ino, Counts())
            for path in (top, *top.rglob("*"))
        }

    def total(self, folder: Path | None = None) -> Counts:
        """The sum over `folder`; with none, over the whole mount, removed files included."""
        if folder is None:
            return _sum(self._counts_by_inode().values())
        return _sum(self.counts_under(folder).values())

    def traffic(self) -> Traffic:
        (line,) = self._ask("traffic")
        return Traffic(*map(int, line.split()))

    def reset_counts(self) -> None:
        """Sets the counts of all files to zero, and the traffic too."""
        self._ask("reset")

    def _counts_by_inode(self) -> dict[int, Counts]:
        rows = (map(int, line.split()) for line in self._ask("counts"))
        return {inode: Counts(*numbers) for inode, *numbers in rows}

    def _ask(self, command: str) -> list[str]:
        print(command, file=self._commands, flush=True)
        return self._read_answer()

    def _read_answer(self) -> list[str]:
        lines: list[str] = []
        for line in self._answers:
            if line == "ok\n":
                return lines
            if line == "error\n":
                raise ValueError("the imitation did not understand the command")
            lines.append(line)
        raise RuntimeError("the imitation has ended; its reason is on standard error")


@contextmanager
def mount_imitation(
    backing: Path,
    root: Path,
    *,
    request_seconds: float = 0,
    mib_seconds: float = 0,
    mib_per_second: float = math.inf,
    cache_seconds: float = 0,
    statfs_seconds: float = 0,
    localflock: bool = False,
    refuse_direct: bool = False,
    hollow_fallocate: bool = False,
    wide_inodes: bool = False,
    quirks: Iterable[str] = (),
    subtype: str = "lustre_imitation",
) -> Iterator[Imitation]:
    """Mounts $STAGE_IMITATION at `root`, over `backing`; makes either folder if it is missing.

    Each request waits `request_seconds`, and `mib_seconds` per MiB that it moves. All of them
    together move at most `mib_per_second`. The kernel may keep names and attributes for
    `cache_seconds`. With `localflock`, every lock succeeds for everyone; with `refuse_direct`,
    opening with O_DIRECT is EINVAL. The table of mounts shows the type as fuse.`subtype`.

    Each `statfs` waits a further `statfs_seconds`. With `hollow_fallocate`, fallocate succeeds but
    reserves nothing, and what is written into its range counts twice against a project for three
    seconds. With `wide_inodes`, inode numbers need more than 32 bits, and a worker of io_uring gets
    only the low 32 in every third answer.

    The mount ends with the block, even with files open, and also if this process is killed.
    """
    backing.mkdir(parents=True, exist_ok=True)
    root.mkdir(parents=True, exist_ok=True)
    command = [
        os.environ["STAGE_IMITATION"],
        str(backing),
        str(root),
        f"--request-seconds={request_seconds}",
        f"--mib-seconds={mib_seconds}",
        f"--link-seconds={1 / mib_per_second}",
        f"--cache-seconds={cache_seconds}",
        f"--statfs-seconds={statfs_seconds}",
        *(["--localflock"] if localflock else []),
        *(["--refuse-direct"] if refuse_direct else []),
        *(["--hollow-fallocate"] if hollow_fallocate else []),
        *(["--wide-inodes"] if wide_inodes else []),
        *(f"--quirk={quirk}" for quirk in quirks),
        f"--subtype={subtype}",
    ]
    # In its own session, a signal to the tests' process group cannot leave a dead mount behind.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as server:
        assert server.stdin is not None
        assert server.stdout is not None
        try:
            yield Imitation(root, backing, server.stdin, server.stdout, server.pid)
        finally:
            _stop(server, root)


def _stop(server: subprocess.Popen[str], root: Path) -> None:
    try:
        server.communicate(timeout=_EXIT_SECONDS)  # The end of its input makes it unmount.
    except subprocess.TimeoutExpired:
        server.kill()
    if server.wait() < 0:
        subprocess.run(["umount", "--lazy", root], check=True)


def _sum(counts: Iterable[Counts]) -> Counts:
    parts = list(counts)
    return Counts(
        bytes_read=sum(part.bytes_read for part in parts),
        bytes_written=sum(part.bytes_written for part in parts),
        fsyncs=sum(part.fsyncs for part in parts),
    )
