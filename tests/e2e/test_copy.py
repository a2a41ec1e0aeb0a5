"""`copy`: what it does with each kind of destination."""

import shutil

import pytest

from support.matrix import once, twice
from support.samples import PAGE, PIECE, write, write_files, write_random
from support.trees import contents, describe, files, flip_byte, mode, names, stamp, stamps
from support.volumes import mount_tmpfs


@pytest.fixture
def source(site):
    return write_files(site.scratch / "data", "a.dat", "sub/b.dat")


@pytest.fixture
def dest(site):
    return site.home / "copy"


def test_dest_is_the_copys_own_name_with_or_without_a_slash(site, source):
    dest = site.home / "new/parents/copy"

    assert site.copy(f"{source}/", f"{dest}/") == dest

    assert contents(dest) == contents(source)
    assert all(mode(path) & 0o200 for path in files(dest).values())
    before = stamps(dest)
    assert site.json("copy", source, dest)["bytes_copied"] == 0
    assert stamps(dest) == before
    site.run("verify", dest)


@twice
def test_an_empty_folder_is_published_over(site, source, dest):
    dest.mkdir()

    assert contents(site.copy(source, dest)) == contents(source)
    site.run("verify", dest)


@twice
def test_an_empty_source_gives_an_empty_copy(site, dest):
    (site.scratch / "empty").mkdir()

    assert contents(site.copy(site.scratch / "empty", dest)) == {}


@pytest.mark.parametrize(("location", "folder"), [(".", "outside"), ("local:", "local")])
@twice
def test_the_current_folder_and_a_tiers_root_are_filled_in_place(site, source, location, folder):
    dest = site.root / folder
    inode = dest.stat().st_ino

    assert site.copy(source, location) == dest

    assert contents(dest) == contents(source)
    assert dest.stat().st_ino == inode
    assert site.json("copy", source, location)["bytes_copied"] == 0


@pytest.mark.system
@twice
def test_a_mount_point_is_filled_in_place(site, source, spare, cleanup):
    dest = cleanup.enter_context(mount_tmpfs(spare / "mount", "size=1m"))

    assert contents(site.copy(source, dest)) == contents(source)
    site.run("verify", dest)


@twice
def test_an_identical_folder_made_by_other_means_is_success(site, source, dest):
    shutil.copytree(source, dest)
    before = stamps(dest)

    assert site.json("copy", source, dest)["bytes_copied"] == 0
    assert stamps(dest) == before


@pytest.mark.parametrize(
    "change",
    [
        lambda dest: flip_byte(dest / "a.dat"),
        lambda dest: write(dest / "extra"),
        lambda dest: (dest / "a.dat").unlink(),
    ],
    ids=["changed", "extra", "missing"],
)
@once
def test_a_folder_that_differs_is_refused(site, source, dest, change):
    change(shutil.copytree(source, dest))
    before = stamps(dest)

    assert "--update" in site.run("copy", source, dest, code=2).err
    assert stamps(dest) == before


def test_update_replaces_changed_files_and_deletes_nothing(site, source, dest):
    write_random(source / "dropped.dat")
    site.copy(source, dest)
    write(dest / "mine.txt")
    (source / "dropped.dat").unlink()
    flip_byte(source / "a.dat")
    write_random(source / "new/c.dat")
    (source / "link").symlink_to("a.dat")
    expected, unchanged = contents(dest) | contents(source), stamp(dest / "sub/b.dat")

    report = site.json("copy", source, dest, "--update")

    assert report["bytes_copied"] == 2 * PAGE
    assert contents(dest) == expected
    assert stamp(dest / "sub/b.dat") == unchanged
    state = site.json("verify", dest)
    assert (state["missing"], state["changed"], state["extra"]) == ([], [], ["mine.txt"])


@twice
def test_an_edited_copy_can_be_copied_on_when_forced(site, source, dest):
    site.copy(source, dest)
    flip_byte(dest / "a.dat")

    assert "a.dat" in site.run("copy", dest, site.home / "next", code=4).err
    assert not (site.home / "next").exists()
    assert contents(site.copy(dest, site.home / "next", "--force")) == contents(dest)


@twice
def test_update_never_writes_through_a_link(site, source, dest):
    victim = write(site.home / "victims/b.dat")
    dest.mkdir()
    (dest / "a.dat").symlink_to(victim)
    (dest / "sub").symlink_to(victim.parent)
    before = stamps(victim.parent)

    site.run("copy", source, dest, "--update", code=2)
    (dest / "sub").unlink()
    site.copy(source, dest, "--update")

    assert contents(dest) == contents(source)
    assert stamps(victim.parent) == before


@once
def test_nothing_is_written_into_a_pulled_item(site, source, model):
    item = site.pull(model)
    before = stamps(item)

    site.run("copy", source, item, "--update", code=2)
    site.run("copy", source, item / "more", code=2)
    site.run("copy", source / "a.dat", item / "config.json", "--update", code=2)
    site.run("pull", source, "--to", item, code=2)

    assert stamps(item) == before


@once
def test_updating_a_folder_does_not_change_a_pulled_item_inside_it(site, model):
    item = site.pull(model)
    before = contents(item)
    write(site.scratch / "all/tiny/config.json", "{}")

    site.run("copy", site.scratch / "all", site.pulled, "--update", code=2)

    assert contents(item) == before


def test_a_lone_file_gets_no_manifest(site):
    source = write_random(site.scratch / "a.dat", PIECE + 1)
    dest = site.outside / "b.dat"

    assert site.copy(source, "b.dat") == dest

    assert describe(dest) == describe(source)
    assert names(site.outside) == ["b.dat"]
    assert site.json("copy", source, dest)["bytes_copied"] == 0


@twice
def test_a_lone_file_is_replaced_only_by_update(site):
    source, dest = write(site.scratch / "a.dat", "new"), write(site.home / "a.dat", "old")

    site.run("copy", source, dest, code=2)
    assert dest.read_text() == "old"
    site.copy(source, dest, "--update")
    assert dest.read_text() == "new"


@once
def test_a_file_and_a_folder_do_not_replace_each_other(site, source):
    other = write_files(site.home / "other", "c.dat")
    before = stamps(other)

    site.run("copy", source / "a.dat", other, "--update", code=2)
    site.run("copy", source, other / "c.dat", "--update", code=2)

    assert stamps(other) == before


@once
def test_a_source_and_a_destination_that_overlap_are_refused(site, source):
    (site.home / "alias").symlink_to(source)
    before = stamps(source)

    for words in (
        ["copy", source, source],
        ["copy", source, source / "sub/copy"],
        ["copy", source, site.home / "alias/copy"],
        ["copy", source / "sub", source, "--update"],
        ["copy", source / "a.dat", source / "a.dat", "--update"],
        ["pull", source, "--to", source / "sub"],
        ["promote", source, "--to", source],
    ):
        assert "overlap" in site.run(*words, code=2).err, words

    assert stamps(source) == before


@once
def test_a_destination_whose_name_only_starts_like_the_sources_is_no_overlap(site, source):
    assert contents(site.copy(source, f"{source}2")) == contents(source)
