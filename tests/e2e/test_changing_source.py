"""A source that changes while it is being copied."""

import shutil

import pytest

from support.matrix import twice
from support.samples import write, write_files, write_random
from support.site import LONG_COPY_BYTES, SLOWLY
from support.trees import contents, flip_byte, names

CHANGES = {
    "edited-behind-the-reader": lambda source: flip_byte(source / "large.dat", 0),
    "truncated": lambda source: write(source / "large.dat", "short"),
    "replaced": lambda source: write(source / "new", "new").replace(source / "large.dat"),
    "finished-file-edited": lambda source: flip_byte(source / "a.dat"),
    "file-added": lambda source: write(source / "sub/new.dat"),
}


@pytest.fixture
def source(site):
    write_random(site.work / "data/large.dat", LONG_COPY_BYTES)
    return write_files(site.work / "data", "a.dat", "sub/b.dat")


def change_midway(site, source, change):
    process = site.start_midway("pull", source)
    process.pause()
    change(source)
    process.resume()
    return process


@twice
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.slow
def test_a_source_that_changes_once_is_copied_again_in_its_new_state(site, source, change):
    item = change_midway(site, source, change).wait().path

    assert contents(item) == contents(source)
    assert names(site.pulled) == ["data"]
    assert site.drafts() == []
    site.run("verify", item)


@twice
@pytest.mark.parametrize(
    "change", [shutil.rmtree, lambda source: shutil.rmtree(source / "sub")], ids=["all", "part"]
)
@pytest.mark.slow
def test_a_source_that_is_being_deleted_is_refused(site, source, change):
    result = change_midway(site, source, change).wait(4)

    assert result.out == ""
    assert names(site.pulled) == []


def test_a_source_that_keeps_changing_is_refused(site):
    source = write_random(site.work / "data/large.dat", LONG_COPY_BYTES // 2).parent
    process = site.start("pull", source, *SLOWLY)

    def edit_until_it_ends():
        flip_byte(source / "large.dat", 0)
        return not process.is_running()

    process.wait_until(edit_until_it_ends, "it gives up")

    result = process.wait(4)
    assert "large.dat" in result.err
    assert result.out == ""
    assert names(site.pulled) == site.drafts() == []
