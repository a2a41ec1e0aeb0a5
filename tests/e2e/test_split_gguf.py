"""Any part of a split GGUF model stands for all of them."""

import pytest

from support.gguf import write_split
from support.hub import add_snapshot
from support.matrix import once
from support.trees import contents, flip_byte, names

pytestmark = once


@pytest.fixture
def parts(site):
    write_split(site.scratch / "big", "big-Q8")
    return write_split(site.scratch / "big")


@pytest.fixture
def model(parts):
    return {name: text for name, text in contents(parts[0].parent).items() if "Q4" in name}


def words(site, command, part):
    return (command, part, site.work / "copy") if command == "copy" else (command, part)


@pytest.mark.parametrize("command", ["pull", "promote", "copy"])
def test_any_part_takes_all_and_the_first_is_printed(site, parts, model, command):
    path = site.run(*words(site, command, parts[1])).path

    assert path.name == parts[0].name
    assert contents(path.parent) == model
    again = site.json(*words(site, command, parts[0]))
    assert (again["path"], again["bytes_copied"]) == (str(path), 0)
    site.run("verify", path)


@pytest.mark.parametrize("command", ["pull", "promote", "copy"])
@pytest.mark.parametrize("missing", [0, 2])
def test_a_missing_part_is_named(site, parts, command, missing):
    parts[missing].unlink()

    assert parts[missing].name in site.run(*words(site, command, parts[1]), code=4).err
    assert len(contents(site.run(*words(site, command, parts[1]), "--force").path.parent)) == 2


def test_a_copy_under_a_parts_own_name_has_the_others_beside_it(site, parts, model):
    for part in parts:
        assert site.copy(part, site.work / "copy" / part.name) == site.work / "copy" / parts[0].name
    assert contents(site.work / "copy") == model


def test_the_parts_in_a_cache_are_checked_against_its_hashes(site, parts, model):
    snapshot = add_snapshot(site.home / "cache/huggingface/hub", "org/big", parts[0].parent)

    assert contents(site.pull(snapshot / parts[2].name).parent) == model
    flip_byte((snapshot / parts[1].name).resolve())
    assert parts[1].name in site.run("pull", snapshot / parts[0].name, code=4).err


def test_a_move_takes_all_parts_away_and_can_be_repeated(site, parts, model):
    site.run("pin", parts[2])
    assert "pinned" in site.run("promote", parts[1], "--move", code=2).err
    site.run("unpin", parts[2])

    path = site.promote(parts[1], "--move")

    assert contents(path.parent) == model
    assert ["Q8" in name for name in names(parts[0].parent)] == [True] * 3
    assert site.promote(parts[1], "--move") == path


def test_a_packed_copy_unpacks_to_all_parts(site, parts, model):
    path = site.pull(site.promote(parts[0], "--compress"))

    assert (path.name, contents(path.parent)) == (parts[0].name, model)
