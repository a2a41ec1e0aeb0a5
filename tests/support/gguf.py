"""Writes a GGUF model in parts, as llama.cpp's gguf-split does."""

import random
import struct
from pathlib import Path

from support.samples import write


def write_split(folder: Path, name: str = "big-Q4", count: int = 3) -> list[Path]:
    return [
        write(folder / f"{name}-{number + 1:05}-of-{count:05}.gguf", _part(name, number, count))
        for number in range(count)
    ]


def _part(name: str, number: int, count: int) -> bytes:
    head = b"GGUF" + struct.pack("<IQQ", 3, 1, 2)
    head += _text("split.no") + struct.pack("<IH", 2, number)
    head += _text("split.count") + struct.pack("<IH", 2, count)
    head += _text(f"blk.{number}.weight") + struct.pack("<IQIQ", 1, 64, 0, 0)
    return head + bytes(-len(head) % 32) + random.Random(f"{name}{number}").randbytes(256)


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()
