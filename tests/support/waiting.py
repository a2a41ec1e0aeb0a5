"""Waits on conditions, so that no test depends on how fast the machine is."""

import time
from collections.abc import Callable

from support.long_form import cases

PATIENCE_SECONDS = cases(quick=120, long=900)  # In the long form, a crowd may have the CPUs.
_POLL_SECONDS = 0.02


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(_POLL_SECONDS)
