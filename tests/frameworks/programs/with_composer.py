"""Composer's Trainer. Its `load_path` takes a file."""

from pathlib import Path
from typing import Any

import torch
from composer import ComposerModel, Trainer

from frameworks.programs.journal import SAVE_STEPS, STEPS, Journal, model_print, open_journal
from frameworks.programs.tiny_torch import batch, new_model, new_optimizer


class Model(ComposerModel):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = new_model(0)

    def forward(self, rows: Any) -> Any:
        return self.layers(rows)

    def loss(self, outputs: Any, rows: Any) -> Any:
        return torch.nn.functional.mse_loss(outputs, rows)


def train(run: Path, resume: str | None = None, dies: bool = False) -> Journal:
    model = Model()
    rows = torch.cat([batch(step) for step in range(SAVE_STEPS)])
    trainer = Trainer(
        model=model,
        optimizers=new_optimizer(model),
        train_dataloader=torch.utils.data.DataLoader(rows, batch_size=len(rows) // SAVE_STEPS),
        max_duration=f"{STEPS // SAVE_STEPS}ep",
        save_folder=str(run),
        save_overwrite=True,  # Or it refuses to train up to a save that is cut.
        load_path=resume,
        progress_bar=False,
    )
    journal = open_journal(dies)  # Not before: loading takes a dummy step.
    trainer.fit()
    return journal


def infer(path: Path) -> str:
    model = Model()
    Trainer(model=model, load_path=str(path), load_weights_only=True)
    return model_print(model.parameters())
