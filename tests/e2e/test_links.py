"""Symbolic links in a source."""

import os
import shutil

import pytest

from support.matrix import twice
from support.samples import write_files, write_random
from support.trees import contents, describe, names, payload


@pytest.fixture
def source(site):
    return write_files(site.work / "data", "a.dat", "sub/b.dat")


@pytest.mark.parametrize("command", ["pull", "copy"])
@twice
def test_links_inside_the_tree_become_relative_links(site, source, command):
    (source / "sub/up").symlink_to("../a.dat")
    (source / "folder").symlink_to("sub")
    (source / "sub/absolute").symlink_to(source / "a.dat")
    (source / "out-and-back").symlink_to("../data/sub/b.dat")

    copy = site.pull(source) if command == "pull" else site.copy(source, site.fast / "copy")

    assert {
        name: os.readlink(path) for name, path in payload(copy).items() if path.is_symlink()
    } == {
        "sub/up": "../a.dat",
        "folder": "sub",
        "sub/absolute": "../a.dat",
        "out-and-back": "sub/b.dat",
    }


def test_links_that_lead_out_become_what_they_lead_to(site, source):
    blob = write_random(site.home / "blobs/0123")
    (site.home / "hop").symlink_to("blobs/0123")
    (source / "file").symlink_to(site.home / "hop")
    (source / "folder").symlink_to(site.home / "blobs")
    expected = describe(blob)

    item = site.pull(source)

    shutil.rmtree(blob.parent)
    assert describe(item / "file") == describe(item / "folder/0123") == expected
    assert describe(item / "folder") == "folder"
    site.run("verify", item)


@twice
def test_a_change_behind_a_link_is_a_new_version(site, source):
    (source / "file").symlink_to(write_random(site.home / "first"))
    first = site.pull(source)
    (source / "file").unlink()
    (source / "file").symlink_to(write_random(site.home / "second"))

    second = site.pull(source)

    assert describe(first / "file") == describe(site.home / "first")
    assert describe(second / "file") == describe(site.home / "second")


@twice
def test_a_link_to_a_filtered_out_file_does_not_dangle(site, source):
    (source / "link").symlink_to("sub/b.dat")

    item = site.pull(source, "--exclude", "sub")

    assert describe(item / "link") == describe(source / "sub/b.dat")


@twice
def test_dangling_and_looping_links_are_skipped_with_a_warning(site, source):
    expected = contents(source)
    links = {"debug.log": "/nowhere/debug.log", "inside": "gone", "loop": "loop", "parent": ".."}
    for name, target in links.items():
        (source / name).symlink_to(target)

    result = site.run("pull", source)

    assert contents(result.path) == expected
    for name in links:
        assert str(source / name) in result.err


@twice
def test_a_dangling_link_named_like_weights_is_damage(site, source):
    (source / "model.safetensors").symlink_to("../blobs/0123")

    assert "model.safetensors" in site.run("pull", source, code=4).err
    assert names(site.pulled) == []


@twice
def test_copy_keeps_a_dangling_link_that_points_into_the_tree(site, source):
    (source / "latest").symlink_to("sub/next")
    expected = contents(source)
    (source / "away").symlink_to("../nowhere")

    assert contents(site.copy(source, site.scratch / "copy")) == expected


@twice
def test_a_source_and_a_tier_may_be_reached_through_links(site, source):
    (site.home / "data").symlink_to(source)
    (site.home / "fast").symlink_to(site.fast)

    item = site.pull(site.home / "data", env={"FAST": site.home / "fast"})

    assert item.resolve() == site.pulled / "data"
    assert contents(item) == contents(source)
    assert site.json("pull", source)["bytes_copied"] == 0
