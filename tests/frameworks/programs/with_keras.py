"""Keras's ModelCheckpoint, which writes whole models (.keras) or variables (.weights.h5)."""

from pathlib import Path
from typing import Any

import keras
import numpy as np

from frameworks.programs.fingerprint import fingerprint

ROWS = np.random.default_rng(0).standard_normal((4, 16), dtype=np.float32)


def new_model(seed: int) -> Any:
    keras.utils.set_random_seed(seed)
    model = keras.Sequential([keras.Input((16,)), keras.layers.Dense(32), keras.layers.Dense(16)])
    model.compile(keras.optimizers.Adam(0.01), "mse", run_eagerly=True)
    model.optimizer.build(model.trainable_variables)
    return model


def finish(model: Any) -> str:
    model.train_on_batch(ROWS, ROWS)
    return fingerprint(model.get_weights())


def save(run: Path, suffix: str) -> str:
    """Leaves model-01 and model-02, and gives the weights of a step later."""
    model = new_model(0)
    pattern = f"{run}/model-{{epoch:02d}}{suffix}"
    keep = keras.callbacks.ModelCheckpoint(pattern, save_weights_only=suffix != ".keras")
    model.fit(ROWS, ROWS, epochs=2, callbacks=[keep], verbose=0)
    return finish(model)


def load(file: Path) -> str:
    if file.suffix == ".keras":
        return finish(keras.saving.load_model(file))
    model = new_model(1)
    model.load_weights(file)
    return finish(model)
