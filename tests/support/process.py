"""A child process that a test can watch, pause and signal."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.messages import overlong_lines
from support.waiting import PATIENCE_SECONDS, wait_until


@dataclass(frozen=True)
class Result:
    code: int  # Negative for death by a signal.
    out: str
    err: str

    @property
    def lines(self) -> list[str]:
        return self.out.split("\n")[:-1]

    @property
    def path(self) -> Path:
        """The one absolute path that standard output must consist of."""
        assert self.out == f"{Path(self.out[:-1]).absolute()}\n", self
        return Path(self.out[:-1])

    @property
    def json(self) -> Any:
        return json.loads(self.out.encode())  # Encoding fails unless the output was UTF-8.


class Process:
    """Starts `command`; `options` are those of Popen. Output goes to files, so it never blocks."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self._command = command
        self._out, self._err = _nameless_file(), _nameless_file()
        self._descriptors = ExitStack()
        for descriptor in (self._out, self._err):
            self._descriptors.callback(os.close, descriptor)
        streams = {"stdin": subprocess.DEVNULL, "stdout": self._out, "stderr": self._err}
        options = streams | options
        self._child = subprocess.Popen(command, **options)
        self.pid = self._child.pid

    @property
    def err(self) -> str:
        """Standard error so far."""
        return _read_all(self._err)

    def is_running(self) -> bool:
        return self._child.poll() is None

    def wait(self, code: int | None = 0) -> Result:
        """Waits for the end, and checks the exit code unless `code` is None."""
        result = Result(self._child.wait(PATIENCE_SECONDS), _read_all(self._out), self.err)
        assert code in (None, result.code), (
            f"{self._command!a} gave exit {result.code}, not {code}\n{result.out!a}\n{result.err!a}"
        )
        if code is not None:
            overlong = overlong_lines(result.err)
            assert not overlong, f"move some of this error into its detail: {overlong}"
        return result

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Fails at once if the process ends first."""

        def is_met() -> bool:
            was_running = self.is_running()
            if condition():
                return True
            assert was_running, f"it ended before {what}: {self.wait(None)}"
            return False

        wait_until(is_met, what)

    def wait_for_message(self, text: str) -> None:
        self.wait_until(lambda: text in self.err, f"it said {text!r}")

    def send(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def kill(self) -> None:
        """SIGKILL, which must find it still running."""
        self.send(signal.SIGKILL)
        self.wait(-signal.SIGKILL)

    def pause(self) -> None:
        self.send(signal.SIGSTOP)
        status = Path(f"/proc/{self.pid}/status")
        self.wait_until(lambda: "(stopped)" in status.read_text(), "it has stopped")

    def resume(self) -> None:
        self.send(signal.SIGCONT)

    def open_files(self) -> list[tuple[Path, int]]:
        """The path and the open flags of each of its descriptors."""
        found = []
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            try:
                words = Path(f"/proc/{self.pid}/fdinfo/{link.name}").read_text().split()
                found.append((link.readlink(), int(words[words.index("flags:") + 1], 8)))
            except FileNotFoundError:
                continue
        return found

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        self._descriptors.close()


def children_of(pid: int) -> list[int]:
    """Those that have not ended."""
    listed = subprocess.run(
        ["ps", "-o", "pid=,stat=", "--ppid", str(pid)], capture_output=True, text=True
    )
    rows = (line.split() for line in listed.stdout.splitlines())
    return [int(child) for child, state in rows if not state.startswith("Z")]


def _nameless_file() -> int:
    descriptor, name = tempfile.mkstemp()
    os.unlink(name)
    return descriptor


def _read_all(descriptor: int) -> str:
    return os.fsdecode(os.pread(descriptor, os.fstat(descriptor).st_size, 0))
