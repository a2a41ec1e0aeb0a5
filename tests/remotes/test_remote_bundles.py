"""Bundled items go to a remote and come back."""

import pytest

from support.samples import MIB, PIECE, write_files, write_random
from support.trees import contents, flip_byte, names

pytestmark = pytest.mark.parametrize("kind", ["mover", "s3"])


@pytest.fixture
def data(site):
    top = site.work / "images"
    for folder in "a", "b":
        write_files(top / folder, *(f"{n}.jpg" for n in range(4)), size=MIB // 4)
    write_random(top / "c/large.dat", PIECE + 1)
    (top / "c/link").symlink_to("../a/0.jpg")
    return top


def test_a_remote_that_bundles_gets_shards_and_gives_back_only_those_needed(site, far, data):
    far.configure(bundle=True)
    small_shards = {"env": {"STAGE_CONFIG": str(site.outside / "small.yaml")}}
    (site.outside / "small.yaml").write_text("shard_size: 1M")

    item = far.send("promote", data, "--to", "far:work", **small_shards)

    assert names(item)[:2] == [".stage", "c"]
    assert len(list(item.glob("*.tar"))) == 3
    assert far.json("promote", data, "--to", "far:work")["action"] == "none"
    part = far.json("pull", far.at(item), "--include", "a/*", "--as", "part")
    assert (part["files"], part["bytes_copied"] < 2 * MIB) == (4, True)
    assert contents(far.run("pull", far.at(item)).path) == contents(data)
    assert "bundled copy" in far.run("pull", far.at(item / "c"), code=2).err


def test_shards_travel_as_they_are_and_are_checked(site, far, data):
    local = site.promote(data, "--bundle")

    item = far.send("promote", local, "--to", "far:work", "--bundle")

    assert contents(item) == contents(local)
    assert contents(far.run("pull", far.at(item), "--bundle").path) == contents(local)
    flip_byte(item / "stage-bundle-00000.tar", 5000)
    assert "00000.tar" in far.run("pull", far.at(item), "--bundle", "--as", "x", code=4).err
    far.run("verify", "--repair", far.at(item), "--from", data)
    assert contents(item) == contents(local)


@pytest.mark.parametrize("form", ["--bundle=false", "--bundle"])
def test_a_copy_takes_along_what_was_added_beside_the_shards(site, far, data, form):
    item = far.send("promote", data, "--to", "far:work", "--bundle")
    item.chmod(0o755)
    for top in (item, data):
        (top / "notes.txt").write_text("added later")

    copy = far.run("copy", far.at(item), site.scratch / "copy", form).path

    assert contents(site.copy(copy, site.scratch / "plain", "--bundle=false")) == contents(data)
    assert "notes.txt" not in names(far.run("pull", far.at(item)).path)
