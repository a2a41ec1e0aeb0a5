"""`verify`, with and without --repair, and the --verify of transfers."""

import os
import shutil

import pytest

from support.matrix import once, twice
from support.samples import PIECE, write, write_files, write_random
from support.trees import age, contents, flip_byte, mode, names, stamp, stamps


@pytest.fixture
def source(site):
    return write_files(site.work / "data", "a.dat", "b.dat", "sub/c.dat")


@pytest.fixture
def item(site, source):
    return site.pull(source)


def test_missing_changed_and_extra_files_are_told_apart(site, item):
    assert site.json("verify", item)["ok"] is True
    (item / "a.dat").unlink()
    flip_byte(item / "sub/c.dat")
    write(item / "new.dat")
    write(item / "notes.txt")
    before = contents(item)

    result = site.run("verify", item, code=4)

    assert sorted(line.split() for line in result.lines) == [
        ["added", "notes.txt"],
        ["changed", "sub/c.dat"],
        ["extra", "new.dat"],
        ["missing", "a.dat"],
    ]
    state = site.json("verify", item, code=4)
    assert state["ok"] is False
    assert [state["missing"], state["changed"]] == [["a.dat"], ["sub/c.dat"]]
    assert contents(item) == before


def test_a_change_in_any_piece_is_found(site):
    offsets = {"first.dat": 0, "middle.dat": PIECE, "tail.dat": -1}
    item = site.pull(write_files(site.work / "data", *offsets, size=2 * PIECE + 1))
    for name, offset in offsets.items():
        flip_byte(item / name, offset)

    assert site.json("verify", item, code=4)["changed"] == list(offsets)


@twice
def test_an_item_travels_with_its_manifest(site, item):
    moved = shutil.copytree(item, site.home / "moved")

    site.run("verify", moved)
    flip_byte(moved / "a.dat")
    assert site.json("verify", moved, code=4)["changed"] == ["a.dat"]


@twice
def test_verify_and_ls_leave_atimes_alone(site, item):
    age(item / "a.dat", days=30)
    before = (item / "a.dat").stat()

    site.run("verify", item)
    site.run("ls")

    after = (item / "a.dat").stat()
    assert (after.st_atime, after.st_mtime) == (before.st_atime, before.st_mtime)


@once
def test_a_folder_that_is_no_item_cannot_be_verified(site, source):
    assert str(source) in site.run("verify", source, code=3).err


@twice
def test_a_damaged_manifest_is_never_success(site, item):
    manifest = item / ".stage/manifest.jsonl"
    whole = manifest.read_bytes()
    without_last_line = whole[: whole.rindex(b"\n", 0, -1) + 1]
    leading_out = whole.replace(b'"a.dat"', b'"../a.dat"')

    for text in (b"", whole[:-20], without_last_line, b"\0" * len(whole), leading_out):
        manifest.unlink()
        manifest.write_bytes(text)
        site.run("verify", item, "--repair", code=4)

    assert names(site.pulled) == ["data"]


def test_repair_replaces_only_what_is_wrong(site, source, item):
    shutil.rmtree(item / "sub")
    flip_byte(item / "a.dat")
    intact, damaged = stamp(item / "b.dat"), contents(item)

    site.run("verify", item, "--repair", "--dry-run", code=None)
    assert contents(item) == damaged
    state = site.json("verify", item, "--repair")

    assert {"a.dat", "sub/c.dat"} <= set(state["repaired"])
    assert contents(item) == contents(source)
    assert stamp(item / "b.dat") == intact
    assert mode(item / "a.dat") == mode(item / "b.dat")
    assert site.pull(source) == item


@once
def test_repair_deletes_no_extra_file(site, item):
    write(item / "mine.dat")

    site.run("verify", item, "--repair", code=4)

    assert (item / "mine.dat").exists()


@once
def test_repair_keeps_results_that_were_added_or_written_again(site, model):
    write(model / "eval_results.json", "old")
    item = site.pull(model)
    (item / "eval_results.json").unlink()
    write(item / "eval_results.json", "newer")
    write(item / "predictions.jsonl", "mine")

    assert "eval_results.json.1.edited" in site.run("verify", item, "--repair").err

    assert (item / "eval_results.json").read_text() == "old"
    assert (item / "eval_results.json.1.edited").read_text() == "newer"
    assert (item / "predictions.jsonl").read_text() == "mine"


@twice
def test_repair_takes_only_files_with_the_manifests_hashes(site, source, item):
    backup = shutil.copytree(source, site.home / "backup")
    write_random(source / "a.dat", seed=1)
    (item / "a.dat").unlink()

    assert site.json("verify", item, "--repair", code=4)["missing"] == ["a.dat"]
    assert not (item / "a.dat").exists()

    site.run("verify", item, "--repair", "--from", backup)
    assert contents(item) == contents(backup)


@twice
def test_repair_finds_another_item_when_the_source_is_gone(site, source, item):
    twin = site.pull(source, "--to", "scratch", "--as", "twin")
    shutil.rmtree(source)
    flip_byte(item / "b.dat")

    site.run("verify", item, "--repair")

    assert contents(item) == contents(twin)


@twice
def test_repair_never_writes_through_a_link(site, item):
    victims = write_files(site.home / "victims", "a.dat", "c.dat", seed=1)
    shutil.rmtree(item / "sub")
    (item / "sub").symlink_to(victims)
    (item / "a.dat").unlink()
    (item / "a.dat").symlink_to(victims / "a.dat")
    before = stamps(victims)

    site.run("verify", item, "--repair", code=None)

    assert stamps(victims) == before
    assert not (item / "a.dat").is_symlink()


@twice
def test_a_file_replaced_by_a_fifo_is_changed_and_is_not_opened(site, item):
    (item / "a.dat").unlink()
    os.mkfifo(item / "a.dat")

    assert site.json("verify", item, code=4)["changed"] == ["a.dat"]


def test_verify_reads_from_storage_each_time(make_lustre):
    lustre = make_lustre(cache_seconds=60)
    source = write_files(lustre.work / "data", "small.dat")
    write_random(source / "large.dat", PIECE + 1)
    item = lustre.pulled / "data"

    for words in (["pull", source, "--verify"], ["pull", source, "--verify"], ["verify", item]):
        lustre.imitation.reset_counts()
        lustre.run(*words)
        for path in (item / "small.dat", item / "large.dat"):
            assert lustre.imitation.counts(path).bytes_read >= path.stat().st_size, (words, path)
