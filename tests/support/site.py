"""A cluster's storage in a temporary folder, and `stage` as one user runs it there."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from support.imitation import Imitation
from support.process import Process, Result
from support.samples import PIECE, write
from support.trees import walk

Word = str | Path

# With SLOWLY, a file of LONG_COPY_BYTES leaves a test some seconds in which to interfere.
SLOWLY = ("--bwlimit", "8M")
LONG_COPY_BYTES = 10 * PIECE + 1234

# A wrapper that gives the command a host name of its own, as on another node. Needs root.
ON_ANOTHER_NODE = ("unshare", "--uts", "sh", "-c", 'hostname node2 && exec "$@"', "sh")


@dataclass(frozen=True)
class User:
    """Numbers that no account or group of the machine has. The primary group is `uid` too."""

    uid: int
    groups: tuple[int, ...] = ()


PROJECT = 61100
ANN, BOB, EVE = User(61001, (PROJECT,)), User(61002, (PROJECT,)), User(61003)


@dataclass
class Site:
    """The tiers are top-level folders of `root`; so is `outside`, which is in no tier.

    Commands run in `outside` with umask 022, and see only the variables of `environment()`.
    Assign another path to a tier to move it.
    """

    program: Path
    engine: str
    root: Path
    imitation: Imitation | None
    cleanup: ExitStack
    user: User | None = None
    home: Path = field(init=False)
    work: Path = field(init=False)
    scratch: Path = field(init=False)
    fast: Path = field(init=False)
    local: Path = field(init=False)
    outside: Path = field(init=False)

    def __post_init__(self) -> None:
        suffix = f"-{self.user.uid}" if self.user else ""
        self.work, self.fast = self.root / "work", self.root / "fast"
        own = [self.root / (name + suffix) for name in ("home", "scratch", "local", "outside")]
        self.home, self.scratch, self.local, self.outside = own
        for folder in (self.work, self.fast, *own):
            folder.mkdir(exist_ok=True)
        for folder in own:
            self.own(folder)

    @property
    def pulled(self) -> Path:
        return self.fast / "pretrained_models"

    @property
    def promoted(self) -> Path:
        return self.work / "checkpoints"

    def environment(self) -> dict[str, Word]:
        return {
            "HOME": self.home,
            "WORK": self.work,
            "SCRATCH": self.scratch,
            "FAST": self.fast,
            "TMPDIR": self.local,
            "XDG_CONFIG_HOME": self.home / "config",
            "XDG_STATE_HOME": self.home / "state",
            "XDG_CACHE_HOME": self.home / "cache",
        }

    def configure(self, **settings: object) -> Path:
        """Writes the user's settings file."""
        return write(self.home / "config/stage/config.yaml", json.dumps(settings, default=str))

    def start(
        self, *words: Word, engine: str | None = None, wrapper: Sequence[Word] = (), **options: Any
    ) -> Process:
        """Starts `stage WORDS`, behind the command `wrapper`. `engine=""` passes no --engine."""
        engine = self.engine if engine is None else engine
        flag = ["--engine", engine] if engine else []
        return self.spawn(*wrapper, self.program, *words[:1], *flag, *words[1:], **options)

    def run(self, *words: Word, code: int | None = 0, **options: Any) -> Result:
        """Runs `stage WORDS` to its end, and checks the exit code. Takes the options of start()."""
        return self.start(*words, **options).wait(code)

    def json(self, *words: Word, **options: Any) -> Any:
        return self.run(*words, "--json", **options).json

    def pull(self, *words: Word, **options: Any) -> Path:
        return self.run("pull", *words, **options).path

    def promote(self, *words: Word, **options: Any) -> Path:
        return self.run("promote", *words, **options).path

    def copy(self, *words: Word, **options: Any) -> Path:
        return self.run("copy", *words, **options).path

    def latest(self, *words: Word, **options: Any) -> Path:
        return self.run("latest", *words, **options).path

    def start_midway(self, *words: Word, **options: Any) -> Process:
        """Starts a slow transfer, and returns once it has made a further piece durable."""
        before = self.synced_pieces()
        process = self.start(*words, *SLOWLY, **options)
        process.wait_until(lambda: self.synced_pieces() > before, "a piece is synced")
        return process

    def spawn(
        self, *command: Word, env: Mapping[str, Word | None] | None = None, **options: Any
    ) -> Process:
        """Starts any program as this user. None in `env` unsets; `options` are those of Popen."""
        variables = {**self.environment(), **(env or {})}
        usual: dict[str, Any] = {"cwd": self.outside, "umask": 0o022}
        usual["env"] = {name: str(value) for name, value in variables.items() if value is not None}
        if self.user:
            usual |= {"user": self.user.uid, "group": self.user.uid}
            usual |= {"extra_groups": self.user.groups}
        process = Process([str(word) for word in command], **(usual | options))
        self.cleanup.callback(process.close)
        return process

    def drafts(self) -> list[Path]:
        """Every user's unfinished items."""
        tops = [self.root, *(tier for tier in (self.work, self.fast) if tier.parent != self.root)]
        return [path for top in tops for path in walk(top) if path.name.startswith(".stage-draft-")]

    def synced_pieces(self) -> int:
        """How many pieces the drafts' journals list."""
        count = 0
        for draft in self.drafts():
            with suppress(FileNotFoundError):
                for journal in draft.glob("journal*"):
                    count += max(journal.read_bytes().count(b"\n") - 1, 0)
        return count

    def as_user(self, user: User) -> "Site":
        """The same `work` and `fast`, with the user's own other folders. Needs root."""
        return replace(self, user=user)

    def own(self, top: Path, group: int | None = None) -> Path:
        """Makes a tree this user's, as if they had written it."""
        if self.user:
            for path in walk(top):
                os.lchown(path, self.user.uid, self.user.uid if group is None else group)
        return top

    def can_read(self, path: Path) -> bool:
        """Whether the kernel lets this user read the file, or list the folder and read it all."""
        return self.spawn("tar", "--create", "--file=-", path).wait(None).code == 0


@dataclass(frozen=True)
class Team:
    """Ann and Bob are in PROJECT, which owns `work` and `fast`. Eve is not."""

    ann: Site
    bob: Site
    eve: Site
