"""The train.py of a job script. In its first job it waits after step 4, to be killed."""

import argparse
import os
import signal
from pathlib import Path
from typing import Any

from transformers import GPT2LMHeadModel, TrainerCallback

from frameworks.programs.tiny_torch import weights
from frameworks.programs.with_trainer import new_model, new_trainer

WAITS_AFTER_STEP = 4


class Stall(TrainerCallback):  # type: ignore[misc]
    def on_save(self, _: Any, state: Any, *__: Any, **___: Any) -> None:
        if state.global_step == WAITS_AFTER_STEP:
            signal.pause()


def save_model(folder: Path) -> None:
    new_model().save_pretrained(folder)


def train(run: Path, model: str, resume: str | None = None, stalls: bool = False) -> str:
    """Keeps the two newest checkpoints or the best, and gives the final weights."""
    trainer = new_trainer(run, scored=True, save_total_limit=2)
    trainer.model.load_state_dict(GPT2LMHeadModel.from_pretrained(model).state_dict())
    if stalls:
        trainer.add_callback(Stall())
    trainer.train(resume_from_checkpoint=resume)
    return weights(trainer.model)


def main() -> None:
    parser = argparse.ArgumentParser()
    for flag in "--model", "--out", "--resume":
        parser.add_argument(flag)
    given = parser.parse_args()
    print("resuming from", given.resume, flush=True)
    is_first_job = "SLURM_RESTART_COUNT" not in os.environ
    print("weights", train(Path(given.out), given.model, given.resume, is_first_job))


if __name__ == "__main__":
    main()
