"""The files of data sets are checked like weights."""

import io
import os
import struct
import tarfile

import pytest

from support.matrix import once
from support.samples import write, write_json
from support.trees import contents, cut_tail

pytestmark = once

PARQUET = b"PAR1 rows footer" + struct.pack("<I", 6) + b"PAR1"
ARROW = b"ARROW1\0\0 rows footer" + struct.pack("<I", 6) + b"ARROW1"
TOKEN_INDEX = b"MMIDIDX\0\0" + struct.pack("<QBQQ2i2q2q", 1, 8, 2, 2, 3, 5, 0, 6, 0, 2)
SHARD = "saved/train/data-00000-of-00001.arrow"


def tar_bytes():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        member = tarfile.TarInfo("0.txt")
        member.size = 1024
        tar.addfile(member, io.BytesIO(b"x" * member.size))
    return buffer.getvalue()


@pytest.fixture
def data(site):
    top = site.work / "data"
    write(top / "spark.parquet/part-0.parquet", PARQUET)
    write(top / "spark.parquet/_SUCCESS", "")
    write(top / "spark.parquet/_temporary/part-1.parquet", PARQUET[:9])
    write(top / "shard-0.tar", tar_bytes())
    write(top / "text.idx", TOKEN_INDEX)
    write(top / "text.bin", b"PK\3\4" + bytes(12))  # These tokens happen to begin like a zip.
    write_json(top / "saved/dataset_dict.json", {"splits": ["train"]})
    shard = write(top / SHARD, ARROW)
    write_json(shard.parent / "state.json", {"_data_files": [{"filename": shard.name}]})
    return top


def test_sound_files_are_taken_also_from_a_packed_copy(site, data):
    assert contents(site.pull(data)) == contents(data)

    packed = site.copy(data, site.scratch / "packed", "--compress")

    assert contents(site.pull(packed)) == contents(data)


@pytest.mark.parametrize(
    ("name", "lost"),
    [("spark.parquet/part-0.parquet", 1), ("shard-0.tar", 9000), ("text.bin", 1), (SHARD, 1)],
)
def test_a_cut_file_is_refused_by_name(site, data, name, lost):
    cut_tail(data / name, lost)

    assert name in site.run("pull", data, code=4).err
    assert name in site.run("promote", data, code=4).err
    assert site.json("ls")["items"] == []


@pytest.mark.parametrize("name", ["text.bin", SHARD, "saved/train/state.json"])
def test_a_file_that_an_index_needs_must_be_there_unless_it_is_left_out(site, data, name):
    (data / name).unlink()

    assert f"{name} is missing" in site.run("pull", data, code=4).err
    site.run("pull", data, "--exclude", name)


def test_an_index_may_be_pulled_alone_and_its_tokens_may_be_a_link_or_in_parts(site, data):
    site.run("pull", data / "text.idx")

    (data / "text.bin").rename(data / "text-00000-of-00001.dat")
    site.run("pull", data)

    (data / "text-00000-of-00001.dat").rename(data / "tokens")
    (data / "text.bin").symlink_to("tokens")
    site.run("pull", data)


@pytest.mark.parametrize(
    ("name", "length", "why"),
    [("shard-0.tar", 1536, "has no end mark"), ("text.idx", 0, "is empty")],
)
def test_a_file_whose_writer_never_closed_it_is_refused(site, data, name, length, why):
    os.truncate(data / name, length)

    assert f"{name} {why}" in site.run("pull", data, code=4).err


def field(number, content):
    """A short field of Protocol Buffers."""
    return bytes([number << 3 | 2, len(content)]) + content


def test_an_onnx_model_that_is_named_alone_brings_its_external_data(site):
    entries = {b"location": b"parts/w", b"length": b"4"}
    tensor = b"".join(field(13, field(1, k) + field(2, v)) for k, v in entries.items()) + b"\x70\1"
    model = write(site.work / "m/a.onnx", b"\x08\x0a" + field(7, field(5, tensor)) + field(8, b""))
    weights = write(model.parent / "parts/w", "1234")
    whole = contents(model.parent)
    write(model.parent / "parts/other")

    for copy in site.pull(model), site.promote(model):
        assert (copy.name, contents(copy.parent)) == ("a.onnx", whole)

    write(weights, "123")
    assert "parts/w is 1 byte shorter" in site.run("promote", model, code=4).err
    weights.unlink()
    assert "parts/w is missing" in site.run("promote", model, code=4).err
