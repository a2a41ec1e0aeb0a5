"""Measures what commands cost."""

import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import machine

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    wall_seconds: float
    cpu_seconds: float  # User and system time of the commands and all their children.
    machine_cpu_seconds: float  # Of everything on the machine meanwhile, kernel workers included.
    peak_mib: float  # The resident memory of the largest single process.

    def __str__(self) -> str:
        return f"{self.wall_seconds:.2f} s, {self.cpu_seconds:.2f} CPU s"


def measure(commands: Sequence[Command], environment: Mapping[str, str]) -> Cost:
    """Runs `commands` one after another; raises if one fails."""
    machine_start = machine.busy_seconds()
    start = time.perf_counter()
    usages = [_run(command, environment) for command in commands]
    return Cost(
        wall_seconds=time.perf_counter() - start,
        cpu_seconds=sum(cpu_seconds for cpu_seconds, _ in usages),
        machine_cpu_seconds=machine.busy_seconds() - machine_start,
        peak_mib=max(peak_mib for _, peak_mib in usages),
    )


def main_thread_seconds(command: Command, environment: Mapping[str, str]) -> float:
    """The CPU time of the command's first thread alone; raises if the command fails."""
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        # The thread's account can be read until the process is reaped.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        account = Path(f"/proc/{process.pid}/task/{process.pid}/schedstat").read_text()
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return int(account.split()[0]) / 1e9


def _run(command: Command, environment: Mapping[str, str]) -> tuple[float, float]:
    """Returns the CPU seconds and the peak MiB.

    A child's peak starts at its parent's size, so the small GNU time stands between Python and
    the command. Its CPU times have only two decimals, so those come from wait4.
    """
    with tempfile.NamedTemporaryFile("r") as peak_kib:
        process = subprocess.Popen(
            ["time", "--format=%M", f"--output={peak_kib.name}", *command],
            env=environment,
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, command)
        return usage.ru_utime + usage.ru_stime, int(peak_kib.read()) / 1024
