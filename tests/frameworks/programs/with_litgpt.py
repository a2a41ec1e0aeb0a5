"""`litgpt pretrain`. Its `--resume` takes the file lit_model.pth, not the folder."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import torch
from jsonargparse import CLI
from litgpt import GPT, Config, pretrain
from litgpt.data import DataModule

from frameworks.programs.journal import SAVE_STEPS, STEPS, Journal, model_print, open_journal

LENGTH = 8
ROWS = 2
MODEL = {"block_size": LENGTH, "n_layer": 1, "n_head": 2, "n_embd": 16, "padded_vocab_size": 64}

torch._dynamo.config.disable = True  # Compiling would take minutes.
os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # Its saves hold the data loader.


class Texts(DataModule):  # type: ignore[misc]
    def connect(self, *_: Any, **__: Any) -> None:
        pass

    def train_dataloader(self) -> Any:
        generator = torch.Generator().manual_seed(0)
        rows = torch.randint(64, (ROWS * SAVE_STEPS, LENGTH + 1), generator=generator)
        return torch.utils.data.DataLoader(rows, batch_size=ROWS)

    def val_dataloader(self) -> Any:
        return self.train_dataloader()


def train(run: Path, resume: str | None = None, dies: bool = False) -> Journal:
    journal = open_journal(dies)
    options = {
        "model_config": json.dumps(MODEL),
        "out_dir": run,
        "data": f"{__name__}.Texts",
        "precision": "32-true",
        "logger_name": "csv",
        "train.save_interval": SAVE_STEPS,
        "train.max_tokens": STEPS * ROWS * LENGTH,
        "train.global_batch_size": ROWS,
        "train.micro_batch_size": ROWS,
        "train.lr_warmup_steps": 1,
        "resume": resume or "false",
    }
    # It reads the command line again at every save.
    sys.argv = ["litgpt", "tiny", *(f"--{name}={value}" for name, value in options.items())]
    CLI(pretrain.setup)
    return journal


def infer(path: Path) -> str:
    """Takes a save's folder or its weights, and needs the configuration beside them."""
    folder = path if path.is_dir() else path.parent
    model = GPT(Config.from_file(folder / "model_config.yaml"))
    model.load_state_dict(torch.load(folder / "lit_model.pth", weights_only=False)["model"])
    return model_print(model.parameters())
