"""What one architecture stores, the other reads. scripts/test --arm names the programs."""

import os
import random
import signal
import struct
from dataclasses import replace
from pathlib import Path

import pytest

from support.matrix import once_on_disk
from support.samples import PIECE, write, write_safetensors
from support.site import LONG_COPY_BYTES
from support.trees import contents

pytestmark = once_on_disk


@pytest.fixture(params=["to-4K", "from-4K", "to-64K", "from-64K"])
def pair(request, site):
    """The writer and the reader. One of them is Arm, with pages of that size."""
    way, pages = request.param.split("-")
    arm = replace(site, program=Path(os.environ[f"STAGE_ARM_{pages}"]))
    return (site, arm) if way == "to" else (arm, site)


def write_weights(folder, size):
    """bf16 numbers with a normal spread, which pack as real weights do, and a name beyond ASCII."""
    rng = random.Random(0)
    numbers = b"".join(struct.pack("<f", rng.gauss(0, 0.02))[2:] for _ in range(300_007))
    path = write_safetensors(folder / "model.safetensors", size)
    write(path, path.read_bytes()[:-size] + (numbers * (size // len(numbers) + 1))[:size])
    write(folder / "café.txt", "text\n" * 1000)
    return folder


def test_an_item_is_verified_and_served_by_the_other(site, pair):
    writer, reader = pair
    source = write_weights(site.work / "models/m", PIECE + 1234)
    item = writer.pull(source)

    reader.run("verify", item)

    again = reader.json("pull", source)
    assert (again["path"], again["bytes_copied"]) == (str(item), 0)
    assert reader.run("sums", item).out == writer.run("sums", item).out


@pytest.mark.parametrize("flag", ["--compress", "--compress=zstd"])
def test_a_packed_item_is_unpacked_by_the_other(site, pair, flag):
    writer, reader = pair
    source = write_weights(site.scratch / "m", 2 * PIECE + 1234)
    packed = writer.json("promote", source, flag)
    assert packed["bytes_packed"] < 0.9 * packed["bytes_total"]

    reader.run("verify", packed["path"])

    assert contents(reader.pull(packed["path"])) == contents(source)


@pytest.mark.parametrize("flags", [[], ["--compress"]], ids=["plain", "packed"])
def test_a_draft_is_resumed_by_the_other(site, pair, flags):
    writer, reader = pair
    source = write_weights(site.scratch / "m", LONG_COPY_BYTES)
    stopped = writer.start_midway("promote", source, *flags)
    stopped.wait_until(lambda: site.synced_pieces() >= 2, "two pieces are synced")
    stopped.send(signal.SIGTERM)
    stopped.wait(75)

    resumed = reader.json("promote", source, *flags)

    assert resumed["bytes_copied"] < resumed["bytes_total"]
    assert contents(writer.pull(resumed["path"])) == contents(source)
