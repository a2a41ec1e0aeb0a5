"""A plain training loop that calls torch.save()."""

from pathlib import Path

import torch

from frameworks.programs.tiny_torch import new_model, new_optimizer, train_step, weights


def save(run: Path) -> str:
    """Leaves model-5.pt and model-10.pt, and gives the weights of a step later."""
    run.mkdir(parents=True)
    model = new_model(0)
    optimizer = new_optimizer(model)
    for step in range(1, 12):
        train_step(model, optimizer, step)
        if step % 5 == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            torch.save(state, run / f"model-{step}.pt")
    return weights(model)


def load(checkpoint: Path) -> str:
    model = new_model(1)
    optimizer = new_optimizer(model)
    state = torch.load(checkpoint)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    train_step(model, optimizer, state["step"] + 1)
    return weights(model)
