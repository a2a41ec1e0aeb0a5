"""Looks at trees of files, and changes them the ways that people and purges do."""

import hashlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from support.sanitized import SANITIZER

DAY_SECONDS = 24 * 60 * 60


def walk(top: Path) -> Iterator[Path]:
    """`top` and all below it. Follows no link, and passes over folders that vanish."""
    yield top
    for folder, folders, files in os.walk(top):
        yield from (Path(folder, name) for name in folders + files)


def payload(top: Path) -> dict[str, Path]:
    """What lies below `top` but not in its .stage, by relative path."""
    below = {str(path.relative_to(top)): path for path in walk(top) if path != top}
    return {name: path for name, path in below.items() if name.split("/")[0] != ".stage"}


def files(top: Path) -> dict[str, Path]:
    """The regular files of the payload."""
    return {name: path for name, path in payload(top).items() if stat.S_ISREG(path.lstat().st_mode)}


def total_bytes(top: Path) -> int:
    return sum(path.stat().st_size for path in files(top).values())


def contents(top: Path) -> dict[str, str]:
    """Equal for two folders if one is a faithful copy of the other."""
    assert top.is_dir(), f"{top} is not a folder"
    return {name: describe(path) for name, path in payload(top).items()}


def describe(path: Path) -> str:
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        return f"link to {os.readlink(path)}"
    if not stat.S_ISREG(status.st_mode):
        return "folder" if stat.S_ISDIR(status.st_mode) else "special"
    kind = "program" if status.st_mode & stat.S_IXUSR else "file"
    return f"{kind} of {status.st_size} bytes, {hashlib.sha1(path.read_bytes()).hexdigest()}"


def stamp(path: Path) -> tuple[int, ...]:
    """Changes with any write, replacement, chmod or chgrp."""
    s = path.lstat()
    return s.st_ino, s.st_size, s.st_mode, s.st_gid, s.st_mtime_ns, s.st_ctime_ns


def stamps(top: Path) -> dict[Path, tuple[int, ...]]:
    """Equal before and after if nothing at or below `top` was written, .stage included."""
    # As it starts, ThreadSanitizer makes and removes a file in $TMPDIR, which is the tier `local`.
    touched = top.glob("local*") if SANITIZER == "thread" else []
    return {path: stamp(path) for path in walk(top)} | dict.fromkeys(touched, ())


def mode(path: Path) -> int:
    return stat.S_IMODE(path.lstat().st_mode)


def names(folder: Path) -> list[str]:
    """What `ls -A` shows; nothing for an absent folder."""
    return sorted(os.listdir(folder)) if folder.exists() else []


def wait_for_a_later_time(path: Path) -> None:
    """Where times are whole seconds, waits until a change would get a later time than `path`."""
    status = path.stat()
    if status.st_ctime_ns % 10**9 == 0:
        time.sleep(min(max(status.st_ctime + 1.05 - time.time(), 0), 1.05))


def flip_byte(path: Path, offset: int = -1) -> None:
    """Edits in place, even a read-only file, and keeps the size, mode, atime and mtime.

    Only the ctime then shows the edit, so where that is in whole seconds, this waits for the next.
    """
    before = path.stat()
    wait_for_a_later_time(path)
    path.chmod(before.st_mode | stat.S_IWUSR)
    with path.open("r+b") as file:
        file.seek(offset % before.st_size)
        byte = file.read(1)[0]
        file.seek(offset % before.st_size)
        file.write(bytes([(byte + 1) % 256]))
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def age(top: Path, days: float) -> None:
    """Sets back the atime and mtime of `top` and of all below it."""
    then = time.time() - days * DAY_SECONDS
    for path in list(walk(top)):
        os.utime(path, (then, then), follow_symlinks=False)


def cut_tail(path: Path, size: int = 1) -> None:
    """What a kill in the middle of a write leaves."""
    before = mode(path)
    path.chmod(before | stat.S_IWUSR)
    os.truncate(path, path.stat().st_size - size)
    path.chmod(before)
