"""MMEngine's Runner. Its `load_from` takes a file."""

import os
from pathlib import Path
from typing import Any

import setuptools  # noqa: F401  It brings distutils, which MMEngine imports.
import torch
from mmengine.model import BaseModel
from mmengine.runner import Runner, load_checkpoint

from frameworks.programs.journal import SAVE_STEPS, STEPS, Journal, model_print, open_journal
from frameworks.programs.tiny_torch import batch, new_model

# Since PyTorch 2.6 it cannot read its own saves otherwise.
os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"


class Model(BaseModel):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = new_model(0)

    def forward(self, rows: Any, mode: str) -> dict[str, Any]:
        return {"loss": torch.nn.functional.mse_loss(self.layers(rows), rows)}


def train(run: Path, resume: str | None = None, dies: bool = False) -> Journal:
    journal = open_journal(dies)
    batches = [{"rows": batch(step)} for step in range(SAVE_STEPS)]
    Runner(
        Model(),
        work_dir=str(run),
        train_dataloader=torch.utils.data.DataLoader(
            batches, collate_fn=lambda batches: batches[0]
        ),
        optim_wrapper={"optimizer": {"type": "AdamW", "lr": 0.01}},
        train_cfg={"by_epoch": True, "max_epochs": STEPS // SAVE_STEPS},
        load_from=resume,
        resume=resume is not None,
    ).train()
    return journal


def infer(path: Path) -> str:
    model = Model()
    load_checkpoint(model, str(path), strict=True)
    return model_print(model.parameters())
