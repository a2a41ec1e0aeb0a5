"""Runs many commands at once, and kills, stops and skews some of them at random."""

import random
import signal
import sysconfig
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from support.process import Process, Result
from support.site import Site, Word
from support.waiting import PATIENCE_SECONDS

SIZE = 64
STOP_SECONDS = (1.5, 3.0)
SKEWS = ("-50d", "-2d", "-20m", "-3", "+3", "+20m", "+2d", "+50d")

_FAKETIME = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "faketime/libfaketimeMT.so.1")


@dataclass(frozen=True)
class Command:
    user: Site
    words: tuple[Word, ...]
    codes: tuple[int, ...]  # How it may end, unless it is killed.
    on_success: Callable[[Result], None] = lambda _: None


@dataclass
class _Member:
    command: Command
    process: Process
    start: float
    signals: list[tuple[float, signal.Signals]]  # Each with its time.
    skew: str


def skewed_clock(skew: str) -> dict[str, Word]:
    """Variables that set one process's clock wrong, but not the times of files."""
    assert _FAKETIME.exists(), "this needs libfaketime"
    return {
        "LD_PRELOAD": _FAKETIME,
        "FAKETIME": skew,
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        "NO_FAKE_STAT": "1",
        "FAKE_UTIME": "1",
    }


@dataclass
class Crowd:
    """`events` counts what befell the commands; `surprises` has those that ended as none may."""

    dice: random.Random
    events: Counter[str] = field(default_factory=Counter)
    surprises: list[str] = field(default_factory=list)
    _lifetimes: list[float] = field(default_factory=lambda: [0.2])

    def run(self, commands: Iterator[Command]) -> None:
        members: list[_Member] = []
        while True:
            while len(members) < SIZE and (command := next(commands, None)):
                # Or the first would have ended, with no signal, by the time that the last starts.
                members = [*filter(self._goes_on, members), self._start(command)]
            if not members:
                return
            members = [member for member in members if self._goes_on(member)]
            time.sleep(0.02)

    def _start(self, command: Command) -> _Member:
        skew = self.dice.choice(SKEWS) if self.dice.random() < 0.25 else ""
        process = command.user.start(*command.words, env=skewed_clock(skew) if skew else {})
        start = time.monotonic()
        # Early in the life of another command, since most end sooner than those that wait.
        moment = start + self.dice.random() ** 3 * self.dice.choice(self._lifetimes[-SIZE:])
        later = moment + self.dice.uniform(*STOP_SECONDS)
        fates = [
            [],
            [(moment, signal.SIGKILL)],
            [(moment, signal.SIGSTOP), (later, signal.SIGCONT)],
        ]
        self.events["skewed"] += bool(skew)
        return _Member(command, process, start, self.dice.choices(fates, (4, 1, 1))[0], skew)

    def _goes_on(self, member: _Member) -> bool:
        now = time.monotonic()
        if not member.process.is_running():
            self._lifetimes.append(now - member.start)
            self._end(member)
            return False
        assert now < member.start + 2 * PATIENCE_SECONDS, f"{member.command.words} hangs"
        if member.signals and member.signals[0][0] <= now:
            number = member.signals.pop(0)[1]
            member.process.send(number)
            self.events[number.name] += 1
        return True

    def _end(self, member: _Member) -> None:
        command, result = member.command, member.process.wait(None)
        member.process.close()
        if member.skew:  # What libfaketime leaves when it is killed.
            for name in ("faketime_shm", "sem.faketime_sem"):
                Path(f"/dev/shm/{name}_{member.process.pid}").unlink(missing_ok=True)
        self.events[f"{command.words[0]} {result.code}"] += 1
        if result.code not in (*command.codes, -signal.SIGKILL):
            self.surprises.append(f"{command.words} {member.skew}: {result}")
        if result.code == 0:
            command.on_success(result)
