"""Writes the demo's synthetic model and checkpoint: demo_data.py MODEL_FOLDER CHECKPOINT_FOLDER"""

import json
import os
import pickle
import struct
import sys
import zipfile
from pathlib import Path

LAYERS = 4
WIDTH = 2048


def write_weights(path: Path) -> None:
    """A valid safetensors file: the header's length, the header, and random bf16 tensors."""
    tensor_bytes = WIDTH * WIDTH * 2
    tensors = {
        f"layers.{layer}.weight": {
            "dtype": "BF16",
            "shape": [WIDTH, WIDTH],
            "data_offsets": [layer * tensor_bytes, (layer + 1) * tensor_bytes],
        }
        for layer in range(LAYERS)
    }
    header = json.dumps({"__metadata__": {"format": "pt"}, **tensors}).encode()
    header += b" " * (-len(header) % 8)
    path.write_bytes(struct.pack("<Q", len(header)) + header + os.urandom(LAYERS * tensor_bytes))


def write_torch_archive(path: Path) -> None:
    """An empty dictionary, in the zip layout of `torch.save`."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}, protocol=2))
        archive.writestr("archive/version", "3\n")


def write_model(folder: Path) -> None:
    folder.mkdir(parents=True)
    config = {"model_type": "tiny", "hidden_size": WIDTH, "num_hidden_layers": LAYERS}
    (folder / "config.json").write_text(json.dumps(config))
    write_weights(folder / "model.safetensors")


def write_checkpoint(folder: Path) -> None:
    """The files that the Trainer of transformers leaves in `checkpoint-STEP`."""
    write_model(folder)
    for name in ("optimizer.pt", "scheduler.pt", "rng_state.pth", "training_args.bin"):
        write_torch_archive(folder / name)
    step = int(folder.name.rpartition("-")[2])
    state = {"global_step": step, "epoch": 1.0, "log_history": [{"step": step, "loss": 1.9}]}
    (folder / "trainer_state.json").write_text(json.dumps(state))


if __name__ == "__main__":
    write_model(Path(sys.argv[1]))
    write_checkpoint(Path(sys.argv[2]))
