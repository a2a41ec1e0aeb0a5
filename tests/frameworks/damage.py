"""Breaks a file of a save."""

import os
from pathlib import Path


def damage(file: Path, how: str) -> None:
    """Keeps the times, so that only the content can give it away."""
    before = file.stat()
    if how == "removed":
        file.unlink()
        return
    sizes = {"emptied": 0, "halved": before.st_size // 2, "a byte short": before.st_size - 1}
    os.truncate(file, max(sizes[how], 0))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
