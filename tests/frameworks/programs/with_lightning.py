"""Lightning's ModelCheckpoint, with the two best saves and the last."""

from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch.utils.data import DataLoader

from frameworks.programs.tiny_torch import loss, new_model, new_optimizer, weights

SCORES = [0.5, 0.9, 0.7, 0.6, 0.4, 0.3]  # By epoch; an epoch has two steps.


class Module(LightningModule):  # type: ignore[misc]
    def __init__(self, seed: int) -> None:
        super().__init__()
        self.layers = new_model(seed)

    def training_step(self, _: object) -> Any:
        self.log("score", SCORES[self.current_epoch])
        return loss(self.layers, self.global_step)

    def configure_optimizers(self) -> Any:
        return new_optimizer(self)


def fit(seed: int, epochs: int, run: Path | None = None, resume: Path | None = None) -> str:
    keep = ModelCheckpoint(run, monitor="score", mode="max", save_top_k=2, save_last=True)
    trainer = Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        callbacks=[keep] if run else [],
        enable_checkpointing=run is not None,
        enable_progress_bar=False,
        logger=False,
        plugins=[LightningEnvironment()],
    )
    module = Module(seed)
    trainer.fit(module, DataLoader(range(2)), ckpt_path=resume)
    return weights(module)


def save(run: Path, restarted: bool = False) -> str:
    """Leaves epochs 1 and 2 and last.ckpt, and gives the weights after all epochs.

    With `restarted`, an earlier and shorter job has taken that name, which makes it last-v1.ckpt.
    """
    if restarted:
        fit(0, 1, run)
    fit(0, 3, run)
    return fit(0, len(SCORES))


def load(checkpoint: Path) -> str:
    """Resumes, and gives the final weights."""
    return fit(1, len(SCORES), resume=checkpoint)
