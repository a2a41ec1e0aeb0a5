"""Starts `stage watch` around a command that the test ends, and waits for what it promotes."""

import os
from pathlib import Path
from typing import Any

from support.process import Process, Result
from support.runs import write_evaluated
from support.site import Site, Word

BRISKLY = ("--interval", "50ms")


class Watch:
    """`stage watch RUN FLAGS -- COMMAND`, where the test plays the trainer."""

    def __init__(self, site: Site, run: Path, *flags: Word, **options: Any) -> None:
        theirs, self._input = os.pipe()
        site.cleanup.callback(os.close, self._input)
        command = ("sh", "-c", 'echo begun >&2; read code; exit "$code"')
        self.process = site.start(
            "watch", run, *BRISKLY, *flags, "--", *command, stdin=theirs, **options
        )
        os.close(theirs)
        self.process.wait_for_message("begun")

    def end(self, command_code: int = 0, code: int | None = None) -> Result:
        """Ends the command with `command_code`, and expects that or else `code` of `stage`."""
        os.write(self._input, f"{command_code}\n".encode())
        return self.process.wait(command_code if code is None else code)


def wait_for_copy(process: Process, save: Path) -> Path:
    """Waits until `process` says that it has promoted `save`, and gives the copy."""
    start = f"promoted {save} to "
    process.wait_for_message(start)
    return Path(process.err.partition(start)[2].partition("\n")[0].rpartition(" (")[0])


def save_and_wait(process: Process, run: Path, step: int, loss: float = 1.0) -> Path:
    return wait_for_copy(process, write_evaluated(run, step, eval_loss=loss))


def promoted_names(process: Process) -> list[str]:
    """The saves that it has promoted, in that order."""
    lines = (line for line in process.err.splitlines() if line.startswith("stage: promoted /"))
    return [Path(line.split()[2]).name for line in lines]
