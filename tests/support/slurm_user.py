"""A user of a test's Slurm."""

import os
import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.process import Process, Result
from support.site import Site, Word
from support.waiting import wait_until


@dataclass(frozen=True)
class Job:
    id: str
    folder: Path  # Of its command's output.

    def has_ended(self) -> bool:
        return (self.folder / "code").exists()

    def wait(self, code: int = 0) -> Result:
        wait_until(self.has_ended, f"job {self.id} has ended")
        texts = [os.fsdecode((self.folder / name).read_bytes()) for name in ("code", "out", "err")]
        result = Result(int(texts[0]), texts[1], texts[2])
        assert result.code == code, result
        return result


@dataclass
class SlurmUser:
    """`env` has what Slurm's commands need, and is added to the variables of each command."""

    site: Site
    env: dict[str, Word]

    def start(self, *words: Word, env: Mapping[str, Word] | None = None, **options: Any) -> Process:
        return self.site.start(*words, engine="", env={**self.env, **(env or {})}, **options)

    def run(self, *words: Word, code: int | None = 0, **options: Any) -> Result:
        return self.start(*words, **options).wait(code)

    def ask(self, *command: Word, **options: Any) -> str:
        """Runs one of Slurm's commands."""
        return self.site.spawn(*command, env=self.env, **options).wait().out.strip()

    def submit(self, *command: Word, options: str = "--nodes=2", **more: Any) -> "Job":
        """Runs `command` as a job's script. `options` are those of sbatch."""
        folder = self.site.own(Path(tempfile.mkdtemp(dir=self.site.home)))
        line = shlex.join(map(str, command))
        out, err, code = (shlex.quote(str(folder / name)) for name in ("out", "err", "code"))
        script = f"trap : TERM; {line} >{out} 2>{err}; echo $? >{code}.new; mv {code}.new {code}"
        words = ["--parsable", "--output=/dev/null", *options.split(), "--wrap", script]
        return Job(self.ask("sbatch", *words, **more), folder)

    def stage(self, *words: Word, **options: Any) -> "Job":
        """Submits `stage WORDS`."""
        return self.submit(
            self.site.program, words[0], "--engine", self.site.engine, *words[1:], **options
        )

    def field(self, job: str, letters: str) -> str:
        """As squeue formats it."""
        return self.ask("squeue", "-h", "--all", "--states=all", f"-j{job}", f"-o{letters}")

    def pending(self) -> list[str]:
        return self.ask("squeue", "-h", "--all", "--states=PENDING", "-o%i").split()

    def hold_a_job(self) -> str:
        return self.ask("sbatch", "--parsable", "--hold", "--wrap", "true")

    def wait_for(self, job: str, state: str) -> None:
        wait_until(lambda: self.field(job, "%T") == state, f"job {job} is {state}")
