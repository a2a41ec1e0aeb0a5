"""One remote of each kind, called `far`, and `stage` with the settings to reach it."""

import os
import shutil
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support.process import Process, Result
from support.s3 import CACHE_SECONDS, S3
from support.site import ANN, Site, Word
from support.sshd import Server
from support.trees import walk
from support.wire import Wire

KINDS = ("login", "mover", "s3")


@dataclass
class Far:
    """`root` is what the remote holds, as this machine sees it. Its tiers are `work` and `fast`."""

    site: Site
    kind: str
    server: Server | S3
    root: Path = field(init=False)
    environment: dict[str, str] = field(init=False)
    _settings: dict[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        parent = self.server.buckets if isinstance(self.server, S3) else None
        self.root = Path(tempfile.mkdtemp(prefix="far-", dir=parent))
        if isinstance(self.server, S3):
            self.root = self.root.rename(self.root.with_name(f"far-{os.urandom(6).hex()}"))
            self.environment = self.server.environment() | {"PATH": "/usr/bin:/bin"}
            tiers = {"work": "work", "fast": "fast"}
            self._settings = {"rclone": f"store:{self.root.name}", "tiers": tiers}
        else:
            self.environment = self.server.environment
            tiers = {name: str(self.root / name) for name in ("work", "fast")}
            self._settings = {"ssh": self.kind, "shell": self.kind == "login", "tiers": tiers}
            for path in tiers.values():
                os.mkdir(path)
            self.root.chmod(0o755)
            self.own()
        self.site.cleanup.callback(shutil.rmtree, self.root)
        self.configure()

    @property
    def pulled(self) -> Path:
        return self.root / "fast/pretrained_models"

    @property
    def promoted(self) -> Path:
        return self.root / "work/checkpoints"

    def configure(self, **keys: object) -> None:
        """Adds to the remote's settings."""
        self._settings |= keys
        self.site.configure(remotes={"far": self._settings})

    def own(self) -> None:
        """Gives the remote's account all that the test has put there."""
        for path in walk(self.root):
            os.lchown(path, ANN.uid, -1)

    def at(self, path: Path) -> str:
        """The location that `stage` prints for a path below `root`."""
        return f"far:/{path.relative_to(self.root)}" if self.kind == "s3" else f"far:{path}"

    def path_of(self, location: str) -> Path:
        rest = location.removeprefix("far:")
        return self.root / rest.lstrip("/") if self.kind == "s3" else Path(rest)

    def wire(self) -> Wire:
        """From now on, all goes through the result."""
        wire = self.site.cleanup.enter_context(closing(Wire(self.server.port)))
        if isinstance(self.server, S3):
            self.environment |= self.server.environment(wire.port)
        else:
            user = "ann" if self.kind == "login" else self.kind
            self.server.add_host(f"wire{wire.port}", f"Port {wire.port}", f"User {user}")
            self.configure(ssh=f"wire{wire.port}")
        return wire

    def start(self, *words: Word, env: dict[str, str] | None = None, **options: Any) -> Process:
        if self.kind == "s3":
            time.sleep(CACHE_SECONDS)
        return self.site.start(*words, env=self.environment | (env or {}), **options)

    def run(self, *words: Word, code: int | None = 0, **options: Any) -> Result:
        return self.start(*words, **options).wait(code)

    def json(self, *words: Word, **options: Any) -> Any:
        return self.run(*words, "--json", **options).json

    def send(self, *words: Word, **options: Any) -> Path:
        """Runs a transfer to the remote, and returns the item."""
        return self.path_of(self.json(*words, **options)["item"])

    def leftovers(self) -> list[Path]:
        """Drafts, depots and marks, on either side."""
        there = [path for path in walk(self.root) if path.name.startswith(".stage-draft-")]
        return there + self.site.drafts()
