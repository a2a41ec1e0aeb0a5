"""`sums`, checked by the real xxh128sum and sha256sum."""

import os

import pytest

from support.matrix import once, twice
from support.samples import PIECE, write, write_files, write_random
from support.trees import files, flip_byte

NAMES = ["a.dat", "sub/with space", " lead", "*star", "back\\slash", "-", os.fsdecode(b"\xff")]
TOOLS = pytest.mark.parametrize(("tool", "flags"), [("xxh128sum", []), ("sha256sum", ["--sha256"])])


def check(site, tool, listing, folder):
    path = write(site.home / "sums", os.fsencode(listing.out))
    return site.spawn(tool, "-c", "--strict", path, cwd=folder).wait(None).code


@TOOLS
def test_the_tool_accepts_the_list_until_a_file_changes(site, tool, flags):
    tree = write_files(site.work / "data", *NAMES)
    write(tree / "empty", b"")
    large = write_random(tree / "large.dat", 3 * PIECE + 1)

    listing = site.run("sums", tree, *flags)

    assert len(listing.lines) == len(files(tree))
    assert check(site, tool, listing, tree) == 0
    flip_byte(large, PIECE)
    assert check(site, tool, listing, tree) == 1


@TOOLS
@once
def test_a_lone_file_is_listed_by_its_name(site, tool, flags):
    file = write_random(site.work / "a.dat")

    assert site.run("sums", file, *flags).out == site.spawn(tool, "a.dat", cwd=site.work).wait().out


@once
def test_line_breaks_in_names_are_escaped(site):
    tree = write_files(site.work / "data", "two\nlines\\", "return\r")

    listing = site.run("sums", tree, "--sha256")

    assert len(listing.lines) == 2
    assert check(site, "sha256sum", listing, tree) == 0


@twice
def test_an_item_is_listed_without_its_manifest_and_only_while_it_matches(site, model):
    item = site.pull(model)

    listed = site.json("sums", item)["files"]
    assert [file["path"] for file in listed] == ["config.json", "model.safetensors"]

    flip_byte(item / "model.safetensors")
    assert site.run("sums", item, code=4).out == ""
