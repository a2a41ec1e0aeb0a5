"""Ann at a login node: with an account, a home, and an ssh that reaches a test's sshd."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from support.process import Process, Result
from support.site import ON_ANOTHER_NODE, Site, Word
from support.sshd import Server

# All that a shell, cron, ssh or Slurm might take for more than text, but for a newline.
AWKWARD = "-a b'c\"d%j\\%e\\\\f$HOME $(touch injected)`touch injected`#;*!é"


@dataclass
class Login:
    """`site` is Ann's. `env` is added to the variables of each command."""

    site: Site
    server: Server
    env: dict[str, Word | None] = field(default_factory=dict)

    def start(
        self,
        *words: Word,
        elsewhere: bool = False,
        env: Mapping[str, Word | None] | None = None,
        **options: Any,
    ) -> Process:
        """`elsewhere` is on a node with another name than the server's."""
        wrapper = [*(ON_ANOTHER_NODE if elsewhere else ()), *self.server.inside(as_ann=True)]
        variables = {**self.server.environment, **self.env, **(env or {})}
        return self.site.start(
            *words, engine="", wrapper=wrapper, env=variables, user=0, group=0, **options
        )

    def run(self, *words: Word, code: int | None = 0, **options: Any) -> Result:
        return self.start(*words, **options).wait(code)

    def json(self, *words: Word, **options: Any) -> Any:
        return self.run(*words, "--json", **options).json
