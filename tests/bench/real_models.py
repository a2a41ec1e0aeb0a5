"""usage: real_models.py FOLDER

Fills FOLDER with real weights of each type, and with a Trainer's checkpoint that has Adam's state.
It runs in the environment that has the frameworks, and downloads what it lacks.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

WEIGHTS = "model.safetensors"
STEPS = 10
TOKENS = 128


def download(name: str) -> Path:
    return Path(snapshot_download(name, allow_patterns=["config.json", WEIGHTS, "tokenizer*.json"]))


def train(model: Path, folder: Path) -> None:
    """On Python's own manual."""
    tokens = AutoTokenizer.from_pretrained(model).encode("".join(topics.values()))
    texts = [tokens[at : at + TOKENS] for at in range(0, len(tokens) - TOKENS, TOKENS)]
    with tempfile.TemporaryDirectory(dir=folder.parent) as run:
        arguments = TrainingArguments(
            run, per_device_train_batch_size=1, max_steps=STEPS, use_cpu=True, report_to=[]
        )
        rows = [{"input_ids": text, "labels": text} for text in texts]
        Trainer(AutoModelForCausalLM.from_pretrained(model), arguments, train_dataset=rows).train()
        Path(run, f"checkpoint-{STEPS}").rename(folder)


def main() -> None:
    top = Path(sys.argv[1])
    if (top / "checkpoint").exists():
        return
    gpt2 = download("openai-community/gpt2")
    for name in ("fp32", "bf16", "fp16"):
        (top / name).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(gpt2 / WEIGHTS, top / "fp32" / WEIGHTS)
    shutil.copyfile(
        download("HuggingFaceTB/SmolLM2-135M-Instruct") / WEIGHTS, top / "bf16" / WEIGHTS
    )
    # Without its constant attention masks, which flatter any coder that finds runs.
    weights = load_file(gpt2 / WEIGHTS).items()
    halves = {name: tensor.half() for name, tensor in weights if not name.endswith(".attn.bias")}
    save_file(halves, top / "fp16" / WEIGHTS)
    train(gpt2, top / "checkpoint")


if __name__ == "__main__":
    main()
