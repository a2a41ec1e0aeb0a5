#!/usr/bin/env python3
"""Restores a packed item, or a lone packed file, without stage. See docs/internals/compression.md.

usage: unpack.py ITEM NEW_FOLDER
       unpack.py FILE NEW_FILE

Needs the program `zstd`. Checks every hash if the package `xxhash` is installed.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import IO, Any, Union
from urllib.parse import unquote_to_bytes

xxhash = importlib.import_module("xxhash") if importlib.util.find_spec("xxhash") else None

# A leaf's symbols, a literal leaf, or a fork. Spelled for the Python 3.9 of RHEL 9.
Node = Union[bytes, None, tuple["Node", "Node"]]  # noqa: UP007
RUN, PIECE = 32768, 4 << 20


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


def check(data: bytes, expected: int, what: str) -> bytes:
    if xxhash and xxhash.xxh3_128_intdigest(data) != expected:
        raise ValueError(f"{what} is damaged")
    return data


def unpack_pieces(source: Path) -> Iterator[bytes]:
    with source.open("rb") as stream:
        magic, _, name = take(stream, 4), take(stream, 4), take(stream, 8)
        size, piece_bytes = number(stream, 8), number(stream, 4)
        if (name, piece_bytes) != (b"stagepk\x01", PIECE):
            raise ValueError(f"{source} is not packed in version 1 of the format")
        starts = range(0, size, PIECE)
        rows = [(number(stream, 4), number(stream, 16), number(stream, 16)) for _ in starts]
        end = stream.tell()
        stream.seek(0)
        check(take(stream, end), number(stream, 16), f"the index of {source}")
        if stream.tell() + sum(row[0] for row in rows) != source.stat().st_size:
            raise ValueError(f"{source} is not as long as its index says")
        for index, (frame_bytes, of_frame, of_piece) in enumerate(rows):
            what = f"piece {index} of {source}"
            frame = check(take(stream, frame_bytes), of_frame, what)
            piece = (read_blocks if magic == b"\x89STZ" else unzstd)(frame)
            if len(piece) != min(PIECE, size - starts[index]):
                raise ValueError(f"{what} is damaged")
            yield check(piece, of_piece, what)


def plain_pieces(source: Path) -> Iterator[bytes]:
    with source.open("rb") as stream:
        yield from iter(lambda: stream.read(PIECE), b"")


def unpack_file(source: Path, target: Path) -> None:
    with target.open("xb") as out:
        out.writelines(unpack_pieces(source))


def restore_file(entry: dict[str, Any], source: Path, target: Path) -> None:
    suffix = {"plain": "", "tensor": ".stz", "zstd": ".zst"}[entry["stored"]]
    pieces = (unpack_pieces if suffix else plain_pieces)(Path(f"{source}{suffix}"))
    with target.open("xb") as out:
        for expected in entry["pieces"]:
            out.write(check(next(pieces, b""), int(expected, 16), str(source)))
        if out.tell() != entry["size"] or next(pieces, None):
            raise ValueError(f"{source} does not have the size that the manifest gives")
    if entry.get("executable"):
        target.chmod(target.stat().st_mode | 0o100)


def unpack_item(item: Path, target: Path) -> None:
    header, *entries = map(json.loads, (item / ".stage/manifest.jsonl").read_bytes().splitlines())
    if sum(entry["type"] == "file" for entry in entries) != header["files"]:
        raise ValueError("its manifest is cut short")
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
        else:
            restore_file(entry, item / name, path)


def restore(source: Path, target: Path) -> None:
    """The target appears only when it is whole."""
    if os.path.lexists(target):
        raise ValueError(f"{target} exists")
    with tempfile.TemporaryDirectory(prefix=".unpack-", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        (unpack_item if source.is_dir() else unpack_file)(source, draft)
        draft.rename(target)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    if not xxhash:
        print("unpack.py: no hash is checked; for that, pip install xxhash", file=sys.stderr)
    try:
        restore(*map(Path, sys.argv[1:]))
    except (OSError, ValueError, KeyError, RecursionError, subprocess.CalledProcessError) as error:
        sys.exit(f"unpack.py: cannot restore {sys.argv[1]}: {error}")
