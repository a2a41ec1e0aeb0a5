"""A Trainer whose job ends with save_model(), which writes at the top of the run."""

from pathlib import Path

from transformers import GPT2LMHeadModel

from frameworks.programs.journal import Journal, model_print, open_journal
from frameworks.programs.with_trainer import new_model, new_trainer


def save_model(folder: Path) -> None:
    new_model().save_pretrained(folder)


def train(run: Path, resume: str | None = None, dies: bool = False, model: str = "") -> Journal:
    journal, trainer = open_journal(dies), new_trainer(run, scored=True)
    trainer.model.load_state_dict(GPT2LMHeadModel.from_pretrained(model).state_dict())
    trainer.train(resume_from_checkpoint=resume)
    trainer.save_model()
    return journal


def infer(path: Path) -> str:
    return model_print(GPT2LMHeadModel.from_pretrained(path).parameters())
