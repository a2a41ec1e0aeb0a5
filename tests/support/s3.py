"""Runs a real S3 server on loopback: `rclone serve s3`, by the program $STAGE_S3_RCLONE.

It keeps each object as a plain file, so a test can look at the bucket and damage it.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.process import Process
from support.sshd import free_port

# How long it may overlook a change to the files. With no cache at all, its clean-up timers spin.
CACHE_SECONDS = 0.1

_KEY, _SECRET = "test", "only-for-this-server"


@dataclass(frozen=True)
class S3:
    buckets: Path
    port: int

    def environment(self, port: int | None = None, secret: str = _SECRET) -> dict[str, str]:
        """Variables that give rclone one remote, `store`, and no other."""
        remote = {
            "TYPE": "s3",
            "PROVIDER": "Other",
            "ENDPOINT": f"http://127.0.0.1:{port or self.port}",
            "ACCESS_KEY_ID": _KEY,
            "SECRET_ACCESS_KEY": secret,
            "UPLOAD_CUTOFF": "5M",
            "UPLOAD_CONCURRENCY": "1",
        }
        variables = {f"RCLONE_CONFIG_STORE_{name}": value for name, value in remote.items()}
        return variables | {"RCLONE_CONFIG": "/dev/null", "AWS_EC2_METADATA_DISABLED": "true"}


@contextmanager
def s3() -> Iterator[S3]:
    with ExitStack() as stack:
        buckets = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="s3-")))
        port = free_port()
        options = [f"--addr=127.0.0.1:{port}", f"--auth-key={_KEY},{_SECRET}"]
        options.append(f"--dir-cache-time={CACHE_SECONDS}s")
        command = [os.environ["STAGE_S3_RCLONE"], "serve", "s3", *options, str(buckets)]
        server = Process(command, env={"RCLONE_CONFIG": "/dev/null", "HOME": str(buckets)})
        stack.callback(server.close)
        server.wait_for_message("Starting s3 server")
        yield S3(buckets, port)
