"""Real POSIX ACLs, and what the kernel makes of them."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from support.site import User, Word

_TESTS = {"r": "-readable", "w": "-writable", "x": "-executable"}


def setfacl(*words: Word) -> None:
    subprocess.run(["setfacl", *words], check=True)


def rights(user: User, paths: Iterable[Path]) -> dict[Path, set[str]]:
    """Which of r, w and x the kernel gives the user on each path. Needs root."""
    found: dict[Path, set[str]] = {path: set() for path in paths}
    tests = [word for bit, test in _TESTS.items() for word in (test, "-printf", f"{bit}%p\\n", ",")]
    result = subprocess.run(
        ["find", *found, "-maxdepth", "0", *tests[:-1]],
        user=user.uid,
        group=user.uid,
        extra_groups=user.groups,
        cwd="/",
        capture_output=True,
        text=True,
        check=False,
    )
    for line in result.stdout.splitlines():
        found[Path(line[1:])].add(line[0])
    return found
