"""A LoRA adapter that is saved over the same folder each time."""

from pathlib import Path

from peft import PeftModel

from frameworks.programs.tiny_torch import new_optimizer
from frameworks.programs.with_trainer import logits, new_model, texts, with_adapter


def save(folder: Path, steps: int = 2) -> str:
    """Saves after every step, and gives the last logits."""
    model = with_adapter(new_model())
    optimizer = new_optimizer(model)
    for _ in range(steps):
        model(input_ids=texts(4), labels=texts(4)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        model.save_pretrained(folder)
    return logits(model)


def load(folder: Path) -> str:
    return logits(PeftModel.from_pretrained(new_model(), folder))
