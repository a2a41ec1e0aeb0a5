"""Runs `stage` with one of its outputs on a pseudo-terminal."""

import os
import pty
import termios
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from support.process import Result
from support.site import Site, Word


def on_a_terminal(
    site: Site,
    *words: Word,
    stream: str = "stderr",
    columns: int = 100,
    code: int = 0,
    env: Mapping[str, str] | None = None,
) -> tuple[Result, str]:
    """Returns the result, and what the terminal was sent."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))

    def watch() -> str:
        shown = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as source:
            while chunk := source.read(4096):  # Ends with EIO once the program has gone.
                shown += chunk
        return shown.decode()

    options = {stream: terminal, "env": {"TERM": "xterm", **(env or {})}}
    process = site.start(*words, engine=None, wrapper=(), **options)
    os.close(terminal)
    shown = ThreadPoolExecutor(1).submit(watch)
    return process.wait(code), shown.result()
