"""A stand-in for Lustre's `lfs`, which reports the projects of the imitation.

As a program it knows `project -d FOLDER` and `quota -q -p|-u|-g ID FOLDER`. Users and groups have
no limits. It imports nothing of the tests, so that it starts quickly.
"""

import fcntl
import os
import struct
import sys

_FS_IOC_FSGETXATTR = 0x801C581F
_FS_XFLAG_PROJINHERIT = 0x200
_FSXATTR = struct.Struct("5I8x")

AnyPath = str | os.PathLike[str]


def project_of(path: AnyPath) -> tuple[int, bool]:
    """The project id, and whether new names inherit it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        answer = fcntl.ioctl(descriptor, _FS_IOC_FSGETXATTR, bytes(_FSXATTR.size))
    finally:
        os.close(descriptor)
    flags, _, _, project, _ = _FSXATTR.unpack(answer)
    return project, bool(flags & _FS_XFLAG_PROJINHERIT)


def quota_of(project: int, path: AnyPath) -> list[int]:
    """The bytes used, their limit, the files used and their limit. `path` is any on the mount."""
    return [int(word) for word in os.getxattr(path, f"imitation.quota.{project}").split()]


def _columns(used: int, limit: int) -> str:
    """The use, with a star once the limit is reached; the soft limit, the hard one, the grace."""
    return f"{used}{'*' if 0 < limit <= used else ''} 0 {limit} -"


def _answer(words: list[str]) -> str:
    match words:
        case ["project", "-d", folder]:
            project, is_inherited = project_of(folder)
            return f"{project:5} {'P' if is_inherited else '-'} {folder}"
        case ["quota", "-q", "-p", number, folder]:
            used, limit, files, max_files = quota_of(int(number), folder)
            return f"{folder} {_columns(used >> 10, limit >> 10)} {_columns(files, max_files)}"
        case ["quota", "-q", "-u" | "-g", _, folder]:
            return f"{folder} {_columns(0, 0)} {_columns(0, 0)}"
    sys.exit(f"lfs: the stand-in does not know {words}")


if __name__ == "__main__":
    print(_answer(sys.argv[1:]))
