"""File systems of a test's own: one that fills up, and one that loses power. They need root."""

import fcntl
import os
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.waiting import wait_until

_IMAGE_BYTES = 512 << 20
_SHUTDOWN = 0x8004587D  # What `xfs_io -x -c shutdown` calls. ext4 has the same.
_WITH_LOG_FLUSH, _WITHOUT_LOG_FLUSH = 1, 2


@contextmanager
def mount_tmpfs(folder: Path, options: str) -> Iterator[Path]:
    with _mounted(folder, "-t", "tmpfs", "-o", f"mode=755,{options}", "tmpfs"):
        yield folder


@contextmanager
def mount_bind(source: Path, folder: Path) -> Iterator[Path]:
    with _mounted(folder, "--bind", str(source)):
        yield folder


class DiskImage:
    """An XFS or ext4 file system in the new file `image`, which can be mounted at `folder`."""

    def __init__(self, image: Path, folder: Path, kind: str = "xfs") -> None:
        self._kind = kind
        self._image = image
        self._folder = folder
        with image.open("xb") as file:
            file.truncate(_IMAGE_BYTES)
        subprocess.run([f"mkfs.{kind}", "-q", image], check=True)

    @contextmanager
    def mounted(self) -> Iterator[Path]:
        with _mounted(self._folder, "-t", self._kind, "-o", "loop", str(self._image)):
            yield self._folder
        # This unmounts it also in the namespaces that other tests have made meanwhile.
        self._folder.rmdir()

    def cut_power(self, *, keeps_metadata: bool = False) -> None:
        """Loses all that is not synced, and fails every request until the next mount.

        With `keeps_metadata`, the journal was just committed: names survive, and data does not.

        This call would stop any ext4 or XFS file system, the machine's own included. So it is made
        on the very descriptor that was seen to lie on this image's loop device.
        """
        descriptor = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            device = os.fstat(descriptor).st_dev
            loop = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/loop/backing_file")
            is_ours = loop.exists() and self._image.samefile(loop.read_text().rstrip("\n"))
            if not (is_ours and self._folder.is_mount()):
                raise RuntimeError(f"{self._folder} is not the mount point of {self._image}")
            flags = struct.pack("I", _WITH_LOG_FLUSH if keeps_metadata else _WITHOUT_LOG_FLUSH)
            fcntl.ioctl(descriptor, _SHUTDOWN, flags)
        finally:
            os.close(descriptor)


@contextmanager
def _mounted(folder: Path, *arguments: str) -> Iterator[None]:
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", *arguments, folder], check=True)
    try:
        yield
    finally:
        # A killed process's io_uring lets go of its files a moment after the process has gone.
        wait_until(
            lambda: subprocess.run(["umount", folder], check=False).returncode == 0,
            f"{folder} is unmounted",
        )
