"""A user of a test's Slurm."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from support.process import Process, Result
from support.site import Site, Word
from support.waiting import wait_until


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

    def field(self, job: str, letters: str) -> str:
        """As squeue formats it."""
        return self.ask("squeue", "-h", "--all", "--states=all", f"-j{job}", f"-o{letters}")

    def pending(self) -> list[str]:
        return self.ask("squeue", "-h", "--all", "--states=PENDING", "-o%i").split()

    def hold_a_job(self) -> str:
        return self.ask("sbatch", "--parsable", "--hold", "--wrap", "true")

    def wait_for(self, job: str, state: str) -> None:
        wait_until(lambda: self.field(job, "%T") == state, f"job {job} is {state}")
