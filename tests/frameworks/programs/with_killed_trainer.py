"""A Trainer that gets SIGKILL from a kernel timer, which runs only while the Trainer saves."""

import ctypes
import signal
import struct
import time
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from frameworks.programs.tiny_torch import weights
from frameworks.programs.with_trainer import new_trainer

_SIGEV_SIGNAL = 0


class KillTimer:
    """Unlike a thread or a signal handler, it can strike inside a call into native code."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("librt.so.1", use_errno=True)
        self._timer = ctypes.c_void_p()
        event = struct.pack("Pii", 0, signal.SIGKILL, _SIGEV_SIGNAL).ljust(64, b"\0")
        self._check(
            self._library.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(self._timer))
        )

    def set(self, nanoseconds: int) -> None:
        """Zero stops it."""
        when = struct.pack("4l", 0, 0, *divmod(nanoseconds, 10**9))
        self._check(self._library.timer_settime(self._timer, 0, when, None))

    @staticmethod
    def _check(result: int) -> None:
        if result != 0:
            raise OSError(ctypes.get_errno(), "cannot use a POSIX timer")


class SaveWatcher(TrainerCallback):  # type: ignore[misc]
    """Adds `STEP NANOSECONDS` to `log` after each save.

    With a `moment`, lets `spared` saves pass, and kills the next at that fraction of the time that
    recent saves took. If that save is over by then, it tries the one after, a little sooner.
    """

    def __init__(self, log: Path, moment: float | None, spared: int) -> None:
        self._log, self._moment, self._spared = log, moment, spared
        self._timer = KillTimer()
        self._start = 0

    def on_step_end(self, *_: Any, **__: Any) -> None:
        if self._moment is not None and self._spared <= 0:
            recent = [int(line.split()[1]) for line in self._log.read_text().splitlines()[-3:]]
            self._timer.set(1 + int(self._moment * min(recent)))
            self._moment *= 0.8
        self._start = time.monotonic_ns()

    def on_save(self, _: Any, state: Any, *__: Any, **___: Any) -> None:
        self._timer.set(0)
        self._spared -= 1
        with self._log.open("a") as log:
            print(state.global_step, time.monotonic_ns() - self._start, file=log)


def train(
    run: Path,
    steps: int,
    log: str,
    resume: str | None = None,
    moment: float | None = None,
    spared: int = 0,
) -> str:
    """Saves at every step, keeps two checkpoints, and gives the final weights."""
    trainer = new_trainer(
        run,
        sharded=True,
        max_steps=steps,
        save_steps=1,
        save_total_limit=2,
        logging_steps=steps + 1,
    )
    trainer.add_callback(SaveWatcher(Path(log), moment, spared))
    trainer.train(resume_from_checkpoint=resume)
    return weights(trainer.model)
