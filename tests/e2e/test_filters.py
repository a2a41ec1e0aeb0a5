"""--include and --exclude."""

import pytest

from support.matrix import once
from support.samples import write_files
from support.trees import contents, files, names, payload

pytestmark = once

TREE = {"a.dat", "b", "b.log", "sub/a.dat", "sub/c.log", "sub/deep/d.dat", "top/sub/e.dat"}


@pytest.fixture
def source(site):
    return write_files(site.work / "data", *TREE)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--include a.dat --include b.*", {"a.dat", "sub/a.dat", "b.log"}),
        ("--exclude sub --exclude *.log", {"a.dat", "b"}),
        ("--include [ab]", {"b"}),
        ("--include **/*.dat --exclude **/sub", {"a.dat"}),
    ],
    ids=["name-at-any-depth", "whole-folder", "class", "stars-at-the-top"],
)
def test_globs_choose_the_files(site, source, flags, expected):
    copy = site.copy(source, site.scratch / "copy", *flags.split())

    assert set(files(copy)) == expected


def test_a_filtered_pull_is_a_version_of_its_own(site, source):
    whole = site.pull(source)

    part = site.pull(source, "--include", "b.log")

    assert list(payload(part)) == ["b.log"]
    assert contents(whole) == contents(source)
    assert site.pull(source) == site.pull("data") == whole
    assert site.pull(source, "--include", "b.log") == part


def test_an_include_that_matches_nothing_is_not_found(site, source):
    assert "*.gguf" in site.run("pull", source, "--include", "*.gguf", code=3).err
    assert names(site.pulled) == []
