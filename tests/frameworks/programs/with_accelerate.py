"""Accelerator.save_state(), with automatic names."""

from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import ProjectConfiguration

from frameworks.programs.tiny_torch import new_model, new_optimizer, train_step, weights


def prepare(accelerator: Any, seed: int) -> Any:
    model = new_model(seed, dropout=0.1)
    optimizer = new_optimizer(model)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step))
    return accelerator.prepare(model, optimizer, scheduler)


def train(parts: Any, steps: range) -> str:
    model, optimizer, scheduler = parts
    for step in steps:
        train_step(model, optimizer, step)
        scheduler.step()
    return weights(model)


def save(run: Path) -> str:
    """Leaves checkpoints/checkpoint_0 and _1, and gives the weights of two steps later."""
    project = ProjectConfiguration(str(run), automatic_checkpoint_naming=True)
    accelerator = Accelerator(cpu=True, project_config=project)
    parts = prepare(accelerator, 0)
    for steps in range(2), range(2, 4):
        train(parts, steps)
        accelerator.save_state()
    return train(parts, range(4, 6))


def load(checkpoint: Path) -> str:
    accelerator = Accelerator(cpu=True)
    parts = prepare(accelerator, 1)
    accelerator.load_state(str(checkpoint))
    return train(parts, range(4, 6))
