"""A stand-in for a training script, with which you can follow the guides without a GPU.

It trains nothing. It writes the files that Hugging Face's Trainer writes, with random weights and a
made-up loss, and it needs only Python's standard library.

    python train.py --new-model --out MODEL
    python train.py --model MODEL --out RUN [--lr RATE] [--crash-at STEP] [--resume CHECKPOINT]
"""

import argparse
import json
import math
import os
import pickle
import random
import struct
import sys
import zipfile
from pathlib import Path
from typing import Any

LAYERS = 4
WIDTH = 512
SAVE_STEPS = 100


def save_model(folder: Path, seed: str) -> None:
    """A safetensors file is the header's length, the header, and then the tensors."""
    folder.mkdir(parents=True, exist_ok=True)
    config = {"model_type": "tiny", "hidden_size": WIDTH, "num_hidden_layers": LAYERS}
    (folder / "config.json").write_text(json.dumps(config))
    size = WIDTH * WIDTH * 2
    tensors = {
        f"layers.{layer}.weight": {
            "dtype": "BF16",
            "shape": [WIDTH, WIDTH],
            "data_offsets": [layer * size, (layer + 1) * size],
        }
        for layer in range(LAYERS)
    }
    header = json.dumps({"__metadata__": {"format": "pt"}, **tensors}).encode()
    header += b" " * (-len(header) % 8)
    weights = random.Random(seed).randbytes(LAYERS * size)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + weights)


def save_trainer_state(checkpoint: Path, log: list[dict[str, Any]]) -> None:
    """Each torch file holds an empty dictionary. The Trainer writes its JSON file last."""
    for name in ("training_args.bin", "optimizer.pt", "scheduler.pt", "rng_state.pth"):
        with zipfile.ZipFile(checkpoint / name, "w") as archive:
            archive.writestr(zipfile.ZipInfo("archive/data.pkl"), pickle.dumps({}, protocol=2))
            archive.writestr(zipfile.ZipInfo("archive/version"), "3\n")
    best = min(log, key=lambda row: row["eval_loss"])
    state = {
        "global_step": log[-1]["step"],
        "best_metric": best["eval_loss"],
        "best_model_checkpoint": str(checkpoint.with_name(f"checkpoint-{best['step']}")),
        "log_history": log,
    }
    (checkpoint / "trainer_state.json").write_text(json.dumps(state))


def made_up_loss(rate: float, step: int) -> float:
    """It falls and then rises again. It is lowest at step 300, with a rate of 3e-4."""
    speed = rate / 3e-4
    return round(0.41 + 0.1 * abs(math.log(speed)) + 0.2 * math.log(speed * step / 300) ** 2, 2)


def train(flags: argparse.Namespace) -> None:
    log = []
    if flags.resume:
        log = json.loads((flags.resume / "trainer_state.json").read_text())["log_history"]
    start = log[-1]["step"] if log else 0
    print(f"train.py: starting at step {start}", flush=True)

    # Runs with other weights are other runs, so the weights depend on the run's name too.
    seed = f"{flags.out.name} {flags.lr}"
    for step in range(start + SAVE_STEPS, flags.steps + 1, SAVE_STEPS):
        log.append({"step": step, "eval_loss": made_up_loss(flags.lr, step)})
        checkpoint = flags.out / f"checkpoint-{step}"
        save_model(checkpoint, f"{seed} {step}")
        if step == flags.crash_at:
            os.truncate(checkpoint / "model.safetensors", 1 << 20)
            sys.exit(f"train.py: crashed while saving {checkpoint.name}")
        save_trainer_state(checkpoint, log)
    save_model(flags.out, f"{seed} {flags.steps}")
    print(f"train.py: finished at step {flags.steps}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, required=True, help="the folder to write to")
    start = parser.add_mutually_exclusive_group(required=True)
    start.add_argument("--new-model", action="store_true", help="write a base model, and stop")
    start.add_argument("--model", type=Path, help="the base model's folder")
    parser.add_argument("--data", type=Path, help="the data set's folder, which is not read")
    parser.add_argument("--lr", type=float, default=3e-4, help="the learning rate")
    parser.add_argument("--steps", type=int, default=500, help="the step to stop at")
    parser.add_argument("--crash-at", type=int, metavar="STEP", help="crash while saving this step")
    parser.add_argument("--resume", type=Path, help="the checkpoint to go on from")
    flags = parser.parse_args()

    if not 0 < flags.lr < math.inf:
        parser.error("--lr must be above zero")
    if flags.crash_at is not None and flags.crash_at % SAVE_STEPS:
        parser.error(f"--crash-at must be a multiple of {SAVE_STEPS}")
    if flags.model and not (flags.model / "config.json").is_file():
        parser.error(f"there is no model in {flags.model}")
    if flags.resume and not (flags.resume / "trainer_state.json").is_file():
        parser.error(f"{flags.resume} is not a complete checkpoint")

    if flags.new_model:
        save_model(flags.out, flags.out.name)
    elif os.environ.get("SLURM_PROCID", "0") == "0":  # Under srun, only the first task saves.
        train(flags)


if __name__ == "__main__":
    main()
