"""A sweep over learning rates: several runs of the Trainer from one base model."""

from pathlib import Path
from typing import Any

from transformers import GPT2LMHeadModel

from frameworks.programs.with_trainer import new_trainer

EVALUATING: dict[str, Any] = {
    "eval_strategy": "steps",
    "eval_steps": 2,
    "metric_for_best_model": "loss",
}


def train(folder: Path, model: str, rates: list[float]) -> dict[str, float]:
    """Leaves a finished run lr-RATE for each rate, and gives each checkpoint's validation loss."""
    losses = {}
    for rate in rates:
        run = folder / f"lr-{rate}"
        trainer = new_trainer(run, max_steps=6, learning_rate=rate, **EVALUATING)
        trainer.model.load_state_dict(GPT2LMHeadModel.from_pretrained(model).state_dict())
        trainer.train()
        trainer.save_model()
        for row in trainer.state.log_history:
            if "eval_loss" in row:
                losses[str(run / f"checkpoint-{row['step']}")] = row["eval_loss"]
    return losses
