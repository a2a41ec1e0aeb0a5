"""Looks at what the kernel holds of a file."""

import ctypes
import mmap
import os
from pathlib import Path

import pytest


def drop_from_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if cached_bytes(path) == path.stat().st_size > 0:
        pytest.skip("this file system keeps its files in memory")


def cached_bytes(path: Path) -> int:
    size = path.stat().st_size
    pages = ctypes.create_string_buffer(-(-size // mmap.PAGESIZE))
    with path.open("rb") as file, mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY) as mapped:
        start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapped)))
        if ctypes.CDLL(None, use_errno=True).mincore(start, ctypes.c_size_t(size), pages) != 0:
            raise OSError(ctypes.get_errno(), "mincore failed")
    return min(size, sum(page & 1 for page in pages.raw) * mmap.PAGESIZE)
