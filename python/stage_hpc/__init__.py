"""Calls the program `stage` from Python.

Each keyword argument is one of the command's flags: `to="local"` is `--to=local`, `as_="x"` is
`--as=x` and `weights_only=True` is `--weights-only`. A list or a set repeats its flag, and None
or False leaves it out. The program's messages go to this process's standard error.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, Union, overload

# A string is any location, such as "work:models/a" or a name. A path object is always a path.
Location = Union[str, "os.PathLike[str]"]  # Python 3.9 has no `|` for types.
Flag = Union[Location, float, bool, Collection[Location], None]  # noqa: UP007


class StageError(Exception):
    """`stage` failed. Each of its exit codes has a subclass; any other end raises this class."""

    def __init__(self, message: str, exit_code: int = 1, report: dict[str, Any] | None = None):
        super().__init__(message)
        self.exit_code = exit_code  # It is negative if a signal killed the program.
        self.report = report or {}  # The whole JSON document.
        error = self.report.get("error", {})
        self.remedy: str = error.get("remedy") or ""
        self.path: str | None = error.get("path")

    def __str__(self) -> str:
        return f"{self.args[0]} (next: {self.remedy})" if self.remedy else str(self.args[0])


class StageIOError(StageError):
    """Exit 1: an I/O error or another failure."""


class UsageError(StageError):
    """Exit 2: wrong usage or settings, or an ambiguous choice."""


class NotFoundError(StageError):
    """Exit 3: not found, or no checkpoint yet."""


class DamagedError(StageError):
    """Exit 4: the source or the copy is damaged, unfinished, or changed during the copy."""


class NoRoomError(StageError):
    """Exit 5: the disk, a quota or a budget is full."""


class DeniedError(StageError):
    """Exit 6: permission denied."""


class StoppedError(StageError):
    """Exit 75: a signal or the CPU limit stopped it early. The same call resumes."""


_ERRORS: dict[int, type[StageError]] = {
    1: StageIOError,
    2: UsageError,
    3: NotFoundError,
    4: DamagedError,
    5: NoRoomError,
    6: DeniedError,
    75: StoppedError,
}


def pull(source: Location, **flags: Flag) -> Path:
    """Stages a model or data set on fast storage, and returns the path to load."""
    return Path(_finish("pull", source, flags)["path"])


@overload
def latest(run: Location, *, allow_none: Literal[False] = False, **flags: Flag) -> Path: ...
@overload
def latest(run: Location, *, allow_none: bool, **flags: Flag) -> Path | None: ...
def latest(run: Location, *, allow_none: bool = False, **flags: Flag) -> Path | None:
    """Returns the checkpoint to resume from. Only with `allow_none=True` can that be None."""
    path = _finish("latest", run, {**flags, "allow_none": allow_none})["path"]
    return None if path is None else Path(path)


def promote(source: Location, **flags: Flag) -> Path:
    """Saves a checkpoint on lasting storage, and returns the `path` of the command's JSON."""
    return Path(_finish("promote", source, flags)["path"])


def ls(location: Location | None = None, **flags: Flag) -> dict[str, Any]:
    """Returns the `items` at `location`, and a run's `checkpoints` or a folder's `runs`."""
    return _finish("ls", location, flags)


def show(location: Location, **flags: Flag) -> dict[str, Any]:
    """Returns what something is, where it came from, and what will become of it."""
    return _finish("show", location, flags)


def program() -> str:
    """Returns the `stage` that came with this module, or else the one on the PATH.

    A notebook's kernel often runs in an environment whose programs are not on its PATH.
    """
    folder = str(Path(__file__).parents[1])
    for installed in metadata.distributions(name="stage-hpc", path=[folder]):
        for file in installed.files or ():
            if file.parts[-2:] != ("bin", "stage"):
                continue
            # `pip install --target` puts it into the folder, and records another place.
            for path in (os.path.join(folder, "bin", "stage"), str(file.locate())):
                if os.path.isfile(path):
                    return os.path.realpath(path)
    found = shutil.which("stage")
    if found is None:
        raise FileNotFoundError("the program `stage` is neither beside stage_hpc nor on the PATH")
    return found


def _finish(command: str, location: Location | None, flags: dict[str, Flag]) -> dict[str, Any]:
    """Runs the command to its end, also if it runs as a Slurm job, and returns its JSON."""
    if flags.get("via") == "slurm":
        flags = {**flags, "wait": True}
    words = [program(), command, "--json", *_flag_words(flags)]
    if location is not None:
        words += ["--", _text(location)]
    ended = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
    code = ended.returncode
    try:
        report: dict[str, Any] = json.loads(ended.stdout)
    except ValueError:
        how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
        raise _ERRORS.get(code, StageError)(f"stage {command} {how}, with no JSON", code) from None
    if code != 0:
        message = report.get("error", {}).get("message", f"stage {command} exited with {code}")
        raise _ERRORS.get(code, StageError)(message, code, report)
    return report


def _flag_words(flags: dict[str, Flag]) -> Iterator[str]:
    for name, given in flags.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        one_or_many = given if isinstance(given, Collection) else [given]
        for value in [given] if isinstance(given, str) else one_or_many:
            if value is True:
                yield flag
            elif value is not None and value is not False:
                yield f"{flag}={_text(value)}"


def _text(value: object) -> str:
    if not isinstance(value, os.PathLike):
        return str(value)
    # Path("./model") prints as "model", which `stage` would look up as a name. What begins with
    # "~/" or "$VARIABLE/" is left to the program, which expands the first and refuses the second.
    path = Path(value)
    return str(path if re.match(r"~(/|$)|\$.*/", str(path)) else path.absolute())
