"""Follows any trainer that uses Adam, through PyTorch's hooks alone.

Each program that uses this trains for STEPS steps, saves every SAVE_STEPS, and has two functions:
`train(run, resume=None, dies=False)` gives the journal, and `infer(path)` what model_print() gives.
"""

import os
import signal
from collections.abc import Iterable
from typing import Any

from torch.optim.optimizer import register_optimizer_step_post_hook

from frameworks.programs.fingerprint import fingerprint

STEPS = 8
SAVE_STEPS = 2
DIES_IN_STEP = 7

Journal = list[tuple[int, str]]


def model_print(parameters: Iterable[Any]) -> str:
    """The same in whatever order the parameters come."""
    whole = (part.full_tensor() if hasattr(part, "full_tensor") else part for part in parameters)
    arrays = (tensor.detach().numpy() for tensor in whole)
    return fingerprint(sorted(arrays, key=lambda array: array.tobytes()))


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def open_journal(dies: bool, dummy_steps: int = 0) -> Journal:
    """A list that gains the count and the new weights of each step.

    The count is the optimizer's own, so it starts from 1 again if its state was not restored.
    Some trainers begin with `dummy_steps`, only to create that state.
    """
    journal: Journal = []

    def note(optimizer: Any, *_: Any) -> None:
        step = max(int(state["step"]) for state in optimizer.state.values()) - dummy_steps
        if dies and step == DIES_IN_STEP:
            die()
        parameters = [tensor for group in optimizer.param_groups for tensor in group["params"]]
        if step > 0:
            journal.append((step, model_print(parameters)))

    register_optimizer_step_post_hook(note)
    return journal
