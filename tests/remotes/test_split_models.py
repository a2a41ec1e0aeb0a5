"""The parts of a split GGUF model travel together."""

import pytest

from support.gguf import write_split
from support.trees import contents

pytestmark = pytest.mark.parametrize("kind", ["mover", "s3"])


def test_any_part_takes_all_there_and_back(site, far):
    parts = write_split(site.work / "big")
    sent = far.json("pull", parts[1], "--to", "far:fast")["path"]

    assert sent.endswith(f"/{parts[0].name}/{parts[0].name}")
    path = far.run("pull", sent.removesuffix(parts[0].name) + parts[2].name).path
    assert (path.name, contents(path.parent)) == (parts[0].name, contents(site.work / "big"))


def test_parts_that_are_in_no_item_are_fetched_together(site, far):
    parts = write_split(site.work / "big")
    model = contents(site.work / "big")
    write_split(site.work / "big", "big-Q8")
    far.run("copy", site.work / "big", "far:work/big")
    (far.root / "work/big/.stage/manifest.jsonl").unlink()
    second = f"far:work/big/{parts[1].name}"

    for path in (far.run("pull", second).path, far.run("copy", second, site.work / "copy").path):
        assert (path.name, contents(path.parent)) == (parts[0].name, model)
    assert far.json("pull", second)["bytes_copied"] == 0
    (far.root / "work/big" / parts[2].name).unlink()
    assert parts[2].name in far.run("pull", second, code=4).err
