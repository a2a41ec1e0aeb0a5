"""The published GPT-2, through transformers."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from frameworks.programs.fingerprint import fingerprint

NAME = "openai-community/gpt2"


def open_model(source: str | Path, **options: Any) -> tuple[Any, Any]:
    model = AutoModelForCausalLM.from_pretrained(source, **options)
    return model, AutoTokenizer.from_pretrained(source, **options)


def answer(model: Any, tokenizer: Any) -> dict[str, str]:
    with torch.no_grad():
        logits = model(**tokenizer("One, two, three,", return_tensors="pt")).logits
    return {
        "logits": fingerprint([logits.numpy()]),
        "next": tokenizer.decode(logits[0, -1].argmax()),
    }


def load_cached(cache: Path) -> dict[str, str]:
    return answer(*open_model(NAME, cache_dir=cache))


def save(folder: Path, cache: str) -> None:
    for part in open_model(NAME, cache_dir=cache):
        part.save_pretrained(folder)


def load(folder: Path) -> dict[str, str]:
    return answer(*open_model(folder))
