"""Orbax's CheckpointManager, with two items and a metric."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from frameworks.programs.fingerprint import fingerprint

SCORES = {2: 0.5, 4: 0.9, 6: 0.7}


def new_state(step: int) -> dict[str, Any]:
    kernel = jax.random.normal(jax.random.key(step), (64, 32))  # Too large to be stored inline.
    return {"params": {"kernel": kernel, "bias": kernel[0]}, "momentum": kernel / 2}


def values(state: Any, progress: dict[str, int]) -> str:
    return fingerprint(np.asarray(leaf) for leaf in jax.tree.leaves([state, progress]))


def save(run: Path) -> str:
    """Leaves 2, 4 and 6, and gives the values of the last."""
    options = ocp.CheckpointManagerOptions(best_fn=lambda metrics: metrics["score"])
    with ocp.CheckpointManager(run, options=options) as manager:
        for step, score in SCORES.items():
            state, progress = new_state(step), {"step": step}
            items = {"state": ocp.args.StandardSave(state), "progress": ocp.args.JsonSave(progress)}
            manager.save(step, args=ocp.args.Composite(**items), metrics={"score": score})
    return values(state, progress)


def load(checkpoint: Path) -> str:
    items = {"state": ocp.args.StandardRestore(new_state(0)), "progress": ocp.args.JsonRestore()}
    options = ocp.CheckpointManagerOptions(read_only=True)
    with ocp.CheckpointManager(checkpoint.parent, options=options) as manager:
        restored = manager.restore(int(checkpoint.name), args=ocp.args.Composite(**items))
    return values(restored.state, restored.progress)
