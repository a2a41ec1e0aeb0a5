"""Marks that run a test of `site` in fewer than all four combinations of storage and engine."""

import pytest

_AXES = ("storage", "engine")

# For command logic, which is the same on any storage and engine.
once = pytest.mark.parametrize(_AXES, [("disk", "auto")], ids=["once"])

# Each storage and each engine, but not each pair: for slow tests in which the two do not interact.
twice = pytest.mark.parametrize(
    _AXES, [("disk", "uring"), pytest.param("lustre", "threads", marks=pytest.mark.system)]
)
