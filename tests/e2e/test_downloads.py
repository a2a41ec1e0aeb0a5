"""Hugging Face downloads that were cut short, in the cache or with --local-dir."""

import base64
import hashlib

import pytest

from support.hub import add_snapshot
from support.matrix import once
from support.samples import write, write_files, write_json, write_model
from support.trees import contents, files

pytestmark = once
ETAG = "c" * 64
RECORDS = ".cache/huggingface/download"


@pytest.fixture
def snapshot(site, spare):
    upstream = write_files(spare / "upstream", "a.dat", "data/b.dat")
    return add_snapshot(site.home / "cache/huggingface/hub", "org/data", upstream)


@pytest.fixture
def local(site):
    return write_model(site.work / "models/local")


def list_commit(snapshot):
    blobs = {name: {"blob_id": path.resolve().name} for name, path in links(snapshot).items()}
    write_json(snapshot.parents[1] / f"trees/{snapshot.name}.json", {"files": blobs})


def links(snapshot):
    return {str(path.relative_to(snapshot)): path for path in snapshot.rglob("*.dat")}


def cut_short(link):
    blob = link.resolve()
    link.unlink()
    return blob.rename(f"{blob}.1a2b3c4d.incomplete")


def leave_partial(top, name):
    """What a killed download of the file `name` into `top` leaves."""
    lock = write(top / RECORDS / f"{name}.lock", "")
    stem = hashlib.sha1(lock.with_suffix(".metadata").name.encode()).digest()
    write(lock.with_name(f"{base64.urlsafe_b64encode(stem).decode()}.{ETAG}.1a2b3c4d.incomplete"))
    return lock


def test_an_unfinished_file_of_a_snapshot_is_named_unless_it_is_left_out(site, snapshot):
    list_commit(snapshot)
    partial = cut_short(snapshot / "data/b.dat")

    assert "data/b.dat has not finished" in site.run("pull", "hf:org/data", code=4).err
    assert list(files(site.pull("hf:org/data", "--exclude", "data", "--as", "x"))) == ["a.dat"]
    assert list(files(site.pull("hf:org/data", "--include", "a.*", "--as", "y"))) == ["a.dat"]
    partial.unlink()
    assert list(files(site.pull("hf:org/data"))) == ["a.dat"]


def test_leftovers_of_arrived_files_and_of_other_commits_are_no_fault(site, snapshot):
    list_commit(snapshot)
    blob = (snapshot / "a.dat").resolve()
    write(blob.with_name(f"{blob.name}.1a2b3c4d.incomplete"))
    write(blob.with_name(f"{ETAG}.incomplete"))

    assert "warning" not in site.run("pull", "hf:org/data").err


def test_without_a_list_a_partial_file_counts_only_if_it_must_be_the_snapshots(site, spare):
    cache = site.home / "cache/huggingface/hub"
    snapshot = add_snapshot(cache, "org/tiny", write_model(spare / "one"))
    write(snapshot.parents[1] / f"blobs/{ETAG}.incomplete")

    assert ETAG in site.run("pull", "hf:org/tiny", code=4).err
    add_snapshot(cache, "org/tiny", write_model(spare / "two", seed=1), ref="next")
    assert ETAG in site.run("pull", "hf:org/tiny").err


@pytest.mark.parametrize("command", ["pull", "promote"])
def test_an_unfinished_file_of_a_local_folder_is_named_unless_it_is_left_out(site, local, command):
    leave_partial(local, "onnx/model.onnx")

    assert "onnx/model.onnx has not finished" in site.run(command, local, code=4).err
    assert "onnx/model.onnx" in site.run(command, local, "--exclude", ".cache", code=4).err
    item = site.run(command, local, "--exclude", "*.onnx").path
    assert sorted(files(item)) == [name for name in sorted(files(local)) if RECORDS not in name]


def test_a_local_folder_is_checked_from_above_and_from_below(site, local):
    write(local / "data/a.dat")
    write(local / "other/a.dat")
    leave_partial(local, "data/b.dat")

    assert "local/data/b.dat" in site.run("pull", local.parent, code=4).err
    assert "b.dat" in site.run("pull", local / "data", code=4).err
    assert contents(site.pull(local / "other")) == contents(local / "other")


@pytest.mark.parametrize("command", ["pull", "promote"])
def test_the_leftover_of_a_file_that_has_arrived_stays_behind(site, local, command):
    write(local / "poetry.lock")
    expected = sorted(files(local))
    leave_partial(local, "model.safetensors").unlink()
    write(local / RECORDS / "config.json.lock", "")

    assert sorted(files(site.run(command, local).path)) == expected
    assert site.json(command, local)["bytes_copied"] == 0


def test_a_copy_keeps_the_evidence(site, local):
    leave_partial(local, "extra.dat")
    copy = site.copy(local, site.work / "copy")

    assert contents(copy) == contents(local)
    assert "extra.dat" in site.run("pull", copy, code=4).err
    assert (site.pull(copy, "--exclude", "extra.dat") / "config.json").exists()
