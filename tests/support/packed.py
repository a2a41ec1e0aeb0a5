"""Writes data that packs well, and looks inside packed files."""

import json
import random
import struct
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import xxhash

from support.samples import PIECE, write, write_checkpoint, write_json

FORMS = {"tensor": ".stz", "zstd": ".zst"}
UNPACK_SCRIPT = (sys.executable, Path(__file__).parents[2] / "scripts/unpack.py")

# What write_weights() keeps of its size in the tensor form, give or take a point.
BF16_SHARE = 0.663

_HEAD_BYTES, _ROW_BYTES, _HASH_BYTES = 28, 36, 16


@cache
def _high_bytes() -> bytes:
    """Those of 256 evenly spread quantiles of bf16 weights."""
    generator = random.Random(0)
    values = sorted(generator.gauss(0, 0.02) for _ in range(256 * 64))[32::64]
    return bytes(struct.pack(">f", value)[0] for value in values)


def bf16(size: int, seed: int = 0) -> bytes:
    data = bytearray(random.Random(seed).randbytes(size))
    data[1::2] = data[1::2].translate(_high_bytes())
    return bytes(data)


def write_weights(path: Path, tensor_bytes: int, *, seed: int = 0) -> Path:
    """A safetensors file whose numbers are not aligned."""
    entry = {"dtype": "BF16", "shape": [tensor_bytes // 2], "data_offsets": [0, tensor_bytes]}
    header = json.dumps({"weight": entry}).encode()
    header += b" " * (1 - len(header) % 2)
    return write(path, struct.pack("<Q", len(header)) + header + bf16(tensor_bytes, seed))


def write_packable_model(folder: Path, tensor_bytes: int = 2 * PIECE + 1234) -> Path:
    write_json(folder / "config.json", {"model_type": "gpt2"})
    return write_weights(folder / "model.safetensors", tensor_bytes).parent


def write_packable_checkpoint(run: Path, step: int, tensor_bytes: int = 1 << 20) -> Path:
    folder = write_checkpoint(run, step)
    return write_weights(folder / "model.safetensors", tensor_bytes, seed=step).parent


@dataclass
class PackedFile:
    """A packed file taken apart. save() gives it hashes that match whatever it then holds."""

    head: bytearray
    frames: list[bytes]
    original_hashes: list[bytes]

    @staticmethod
    def read(path: Path) -> "PackedFile":
        data = path.read_bytes()
        at = 8 + int.from_bytes(data[4:8], "little")
        packed = PackedFile(bytearray(data[:_HEAD_BYTES]), [], [])
        for size, _, original in struct.iter_unpack(
            "<I16s16s", data[_HEAD_BYTES : at - _HASH_BYTES]
        ):
            packed.frames.append(data[at : at + size])
            packed.original_hashes.append(original)
            at += size
        return packed

    def middle_of(self, piece: int) -> int:
        index = _HEAD_BYTES + _ROW_BYTES * len(self.frames) + _HASH_BYTES
        return index + sum(map(len, self.frames[:piece])) + len(self.frames[piece]) // 2

    def save(self, path: Path) -> None:
        index = bytes(self.head)
        for frame, original in zip(self.frames, self.original_hashes, strict=True):
            index += struct.pack("<I", len(frame)) + _hash(frame) + original
        path.chmod(0o644)
        path.write_bytes(index + _hash(index) + b"".join(self.frames))


def _hash(data: bytes) -> bytes:
    return bytes(xxhash.xxh3_128_digest(data)[::-1])
