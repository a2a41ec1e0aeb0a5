#!/usr/bin/env python3
"""Restores a packed item, or a lone packed file, without stage. See docs/compression.md.

usage: unpack.py ITEM NEW_FOLDER
       unpack.py FILE NEW_FILE

Needs the program `zstd`. Checks each piece's hash if the package `xxhash` is installed.
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import IO
from urllib.parse import unquote_to_bytes

xxhash = importlib.import_module("xxhash") if importlib.util.find_spec("xxhash") else None

Node = bytes | None | tuple["Node", "Node"]  # A leaf's symbols, a literal leaf, or a fork.
RUN = 32768


def take(stream: IO[bytes], count: int) -> bytes:
    if len(data := stream.read(count)) < count:
        raise ValueError("it ends too early")
    return data


def number(stream: IO[bytes], width: int) -> int:
    return int.from_bytes(take(stream, width), "little")


def table(function: Callable[[int], int]) -> bytes:
    return bytes(function(byte) & 255 for byte in range(256))


BIT = [bytes(byte >> bit & 1 for byte in range(256)) for bit in range(8)]
DOWN, TO_TOP = table(lambda byte: byte >> 1), table(lambda byte: byte << 7)


def combine(size: int, *parts: tuple[bytes, int]) -> bytes:
    """Byte by byte, the sum of each part shifted left. Long integers make that fast."""
    total = sum(int.from_bytes(part, "little") << shift for part, shift in parts)
    return total.to_bytes(size, "little")


def interleave(lanes: list[bytes]) -> bytes:
    result = bytearray(sum(map(len, lanes)))
    for place, lane in enumerate(lanes):
        result[place :: len(lanes)] = lane
    return bytes(result)


def read_tree(stream: IO[bytes]) -> Node:
    kind = number(stream, 1)
    if kind == 255:
        return read_tree(stream), read_tree(stream)
    return None if kind == 8 else take(stream, 1 << kind)


def read_symbols(stream: IO[bytes], node: Node, count: int) -> bytes:
    columns = (count + 7) // 8
    if count == 0 or node is None:
        return take(stream, count)
    if isinstance(node, tuple):
        bitmap = take(stream, columns)
        bits = interleave([bitmap.translate(bit) for bit in BIT])[:count]
        sides = [iter(read_symbols(stream, node[side], bits.count(side))) for side in (0, 1)]
        return bytes(map(next, map(sides.__getitem__, bits)))
    width = len(node).bit_length() - 1
    rows = [take(stream, columns) for _ in range(width)]
    bit_rows = [row.translate(bit) for row in rows for bit in BIT]
    fields = (
        combine(columns, *((bit_rows[field * width + i], i) for i in range(width)))
        for field in range(8)
    )
    return b"".join(fields)[:count].translate(node.ljust(256))


def unzstd(frame: bytes) -> bytes:
    return subprocess.run(["zstd", "-dc"], input=frame, stdout=subprocess.PIPE, check=True).stdout


def read_plane(stream: IO[bytes], count: int) -> bytes:
    codec, stored = number(stream, 1), take(stream, number(stream, 3))
    if codec < 3:
        return stored if codec == 0 else stored * count if codec == 1 else unzstd(stored)
    tree = read_tree(stream := BytesIO(stored))
    return b"".join(read_symbols(stream, tree, min(RUN, count - at)) for at in range(0, count, RUN))


def read_blocks(frame: bytes) -> bytes:
    stream, blocks = BytesIO(frame), []
    while stream.tell() < len(frame):
        shape, count = number(stream, 1), number(stream, 3)
        planes = [read_plane(stream, count) for _ in range(shape & 127)]
        if shape & 128:
            planes[-2:] = [
                combine(count, (own.translate(DOWN), 0), (other.translate(TO_TOP), 0))
                for own, other in (planes[-2:], planes[:-3:-1])
            ]
        blocks.append(interleave(planes))
    return b"".join(blocks)


def unpack_file(source: Path, target: Path) -> None:
    with source.open("rb") as stream, target.open("xb") as out:
        magic, _, name = take(stream, 4), take(stream, 4), take(stream, 8)
        if name != b"stagepk\x01":
            raise ValueError(f"{source} is not packed in version 1 of the format")
        size, piece_bytes = number(stream, 8), number(stream, 4)
        starts = range(0, size, piece_bytes)
        rows = [(number(stream, 4), number(stream, 16), number(stream, 16)) for _ in starts]
        take(stream, 16)
        for index, (frame_bytes, _, expected) in enumerate(rows):
            piece = (read_blocks if magic == b"\x89STZ" else unzstd)(take(stream, frame_bytes))
            if len(piece) != min(piece_bytes, size - starts[index]) or (
                xxhash and xxhash.xxh3_128_intdigest(piece) != expected
            ):
                raise ValueError(f"piece {index} of {source} is damaged")
            out.write(piece)


def unpack_item(item: Path, target: Path) -> None:
    _, *entries = map(json.loads, (item / ".stage/manifest.jsonl").read_bytes().splitlines())
    target.mkdir()
    for entry in entries:
        name = os.fsdecode(unquote_to_bytes(entry["path"]))
        path = target / name
        if not path.resolve().is_relative_to(target.resolve()):
            raise ValueError(f"{name!r} is not inside the item")
        if entry["type"] == "folder":
            path.mkdir()
        elif entry["type"] == "link":
            path.symlink_to(os.fsdecode(unquote_to_bytes(entry["target"])))
        elif entry["stored"] == "plain":
            shutil.copyfile(item / name, path)
        else:
            unpack_file(item / (name + {"tensor": ".stz", "zstd": ".zst"}[entry["stored"]]), path)
        if entry.get("executable"):
            path.chmod(path.stat().st_mode | 0o100)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    if not xxhash:
        print("unpack.py: no hash is checked; for that, pip install xxhash", file=sys.stderr)
    source, target = map(Path, sys.argv[1:])
    try:
        (unpack_item if source.is_dir() else unpack_file)(source, target)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"unpack.py: cannot restore {source}: {error}")
