"""The combinations of storage and engine on which a test of `site` runs.

With STAGE_WITHOUT_URING set, a seccomp filter forbids io_uring, and the one engine is `auto`.
"""

import os

import pytest

from support.long_form import cases

WITHOUT_URING = "STAGE_WITHOUT_URING" in os.environ
ENGINES = ("auto",) if WITHOUT_URING else ("uring", "threads")
WHAT_AUTO_TAKES = "threads" if WITHOUT_URING else "uring"

_AXES = ("storage", "engine")
_ON_DISK = pytest.param("disk", "auto", id="once")
_ON_LUSTRE = pytest.param("lustre", "auto", id="once-lustre", marks=pytest.mark.system)

# For command logic, which should be the same on any storage and engine. The long form sees to that.
once = pytest.mark.parametrize(_AXES, [_ON_DISK, _ON_LUSTRE][: cases(quick=1, long=2)])

# For tests of something that the imitation cannot do.
once_on_disk = pytest.mark.parametrize(_AXES, [_ON_DISK])

# Each storage and each engine, but not each pair: for slow tests in which the two do not interact.
twice = pytest.mark.parametrize(
    _AXES, [("disk", ENGINES[0]), pytest.param("lustre", ENGINES[-1], marks=pytest.mark.system)]
)
