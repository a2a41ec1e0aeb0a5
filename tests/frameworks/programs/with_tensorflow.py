"""tf.train.CheckpointManager, whose saves are sets of files in one folder."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from frameworks.programs.fingerprint import fingerprint


def new_state(seed: int) -> Any:
    kernel = tf.Variable(tf.random.stateless_normal((16, 32), (seed, seed)))
    return tf.train.Checkpoint(step=tf.Variable(0), kernel=kernel)


def values(state: Any) -> str:
    return fingerprint([state.step.numpy(), state.kernel.numpy()])


def save(run: Path) -> str:
    """Leaves ckpt-5 and ckpt-10, and gives the values of the last."""
    state = new_state(0)
    manager = tf.train.CheckpointManager(state, str(run), max_to_keep=2)
    for step in 1, 5, 10:
        state.step.assign(step)
        state.kernel.assign(state.kernel / 2)
        manager.save(step)
    return values(state)


def load(path: Path) -> str:
    """Takes a prefix, or the folder that holds the `checkpoint` file."""
    state = new_state(1)
    prefix = tf.train.latest_checkpoint(str(path)) if path.is_dir() else str(path)
    state.restore(prefix).assert_consumed()
    return values(state)
