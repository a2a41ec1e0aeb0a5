"""SpeechBrain's Brain. It has no resume option: a recipe tells its Checkpointer what to take."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from speechbrain import Brain
from speechbrain.utils.checkpoints import Checkpointer
from speechbrain.utils.epoch_loop import EpochCounter

from frameworks.programs.journal import SAVE_STEPS, STEPS, Journal, model_print, open_journal
from frameworks.programs.tiny_torch import batch, new_model


class Recipe(Brain):  # type: ignore[misc]
    def compute_forward(self, rows: Any, stage: Any) -> Any:
        return self.modules.model(rows)

    def compute_objectives(self, outputs: Any, rows: Any, stage: Any) -> Any:
        return torch.nn.functional.mse_loss(outputs, rows)

    def on_stage_end(self, stage: Any, loss: float, epoch: int) -> None:
        self.checkpointer.save_checkpoint(meta={"loss": loss})


def recover(checkpointer: Any, path: Path) -> None:
    """Takes a save, or a folder of saves as a Checkpointer does."""
    is_save = (path / "CKPT.yaml").exists()
    saves = Checkpointer(path.parent if is_save else path)
    chosen = saves.find_checkpoint(
        ckpt_predicate=lambda save: path in (save.path, save.path.parent)
    )
    checkpointer.load_checkpoint(chosen)


def train(run: Path, resume: str | None = None, dies: bool = False) -> Journal:
    journal, model, counter = open_journal(dies), new_model(0), EpochCounter(STEPS // SAVE_STEPS)
    checkpointer = Checkpointer(run / "save", {"model": model, "counter": counter})
    if resume:
        checkpointer.recover_if_possible = partial(recover, checkpointer, Path(resume))
    optimizer = partial(torch.optim.AdamW, lr=0.01)
    recipe = Recipe({"model": model}, optimizer, {}, {"device": "cpu"}, checkpointer)
    rows = torch.utils.data.Subset(torch.cat([batch(0), batch(1)]), range(4 * SAVE_STEPS))
    recipe.fit(counter, rows, train_loader_kwargs={"batch_size": 4}, progressbar=False)
    return journal


def infer(path: Path) -> str:
    model = new_model(1)
    recover(Checkpointer(path, {"model": model}), path)
    return model_print(model.parameters())
