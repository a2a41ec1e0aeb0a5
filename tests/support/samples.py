"""Writes structurally valid models and checkpoints, without the frameworks.

Each builder makes missing parents and returns what it made. A file's bytes depend only on its
name, its size and `seed`: another seed gives other content of the same size.
"""

import json
import pickle
import random
import struct
import zipfile
from pathlib import Path

PAGE = 4096
MIB = 1 << 20
PIECE = 4 * MIB


def write(path: Path, content: bytes | str = b"content\n") -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_json(path: Path, document: object) -> Path:
    return write(path, json.dumps(document, indent=2) + "\n")


def write_random(path: Path, size: int = PAGE, *, seed: int = 0) -> Path:
    return write(path, _payload(path, size, seed))


def write_files(folder: Path, *names: str, size: int = PAGE, seed: int = 0) -> Path:
    """A folder of random files. Name them *.dat, which claims no format."""
    for name in names:
        write_random(folder / name, size, seed=seed)
    return folder


def write_safetensors(
    path: Path, tensor_bytes: int = PAGE, *, seed: int = 0, tensor: str = "weight"
) -> Path:
    """One bf16 tensor, so `tensor_bytes` must be even."""
    entry = {"dtype": "BF16", "shape": [tensor_bytes // 2], "data_offsets": [0, tensor_bytes]}
    header = json.dumps({"__metadata__": {"format": "pt"}, tensor: entry}).encode()
    header += b" " * (-len(header) % 8)
    return write(path, struct.pack("<Q", len(header)) + header + _payload(path, tensor_bytes, seed))


def write_torch_zip(
    path: Path, tensor_bytes: int = PAGE, *, seed: int = 0, state: object = None
) -> Path:
    """The zip layout of `torch.save(state)`, with one storage."""
    members = {
        "data.pkl": pickle.dumps(state or {}, protocol=2),
        "byteorder": b"little",
        "data/0": _payload(path, tensor_bytes, seed),
        "version": b"3\n",
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(f"{path.stem}/{name}"), content)
    return path


def write_model(folder: Path, tensor_bytes: int = PAGE, *, seed: int = 0, shards: int = 1) -> Path:
    """What `save_pretrained` leaves, with `tensor_bytes` in each shard."""
    write_json(folder / "config.json", {"model_type": "gpt2", "n_layer": shards})
    if shards == 1:
        write_safetensors(folder / "model.safetensors", tensor_bytes, seed=seed)
        return folder
    weight_map = {f"h.{n}.weight": shard_name(n, shards) for n in range(1, shards + 1)}
    for tensor, name in weight_map.items():
        write_safetensors(folder / name, tensor_bytes, seed=seed, tensor=tensor)
    index = {"metadata": {"total_size": shards * tensor_bytes}, "weight_map": weight_map}
    write_json(folder / "model.safetensors.index.json", index)
    return folder


def shard_name(number: int, shards: int) -> str:
    return f"model-{number:05}-of-{shards:05}.safetensors"


def write_checkpoint(
    run: Path, step: int, tensor_bytes: int = PAGE, *, seed: int = 0, **state: object
) -> Path:
    """`run`/checkpoint-STEP as the Trainer of transformers saves it. `state` joins its state."""
    folder = write_model(run / f"checkpoint-{step}", tensor_bytes, seed=seed + step)
    for name in ("training_args.bin", "optimizer.pt", "scheduler.pt", "rng_state.pth"):
        write_torch_zip(folder / name, seed=seed + step)
    usual = {"global_step": step, "epoch": 1.0, "log_history": [{"step": step, "loss": 1.9}]}
    write_json(folder / "trainer_state.json", usual | state)
    return folder


def _payload(path: Path, size: int, seed: int) -> bytes:
    return random.Random(f"{path.name!a} {seed}").randbytes(size)
