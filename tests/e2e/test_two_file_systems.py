"""The main job, with `work` on another file system than `scratch` and `fast`."""

import os
import tempfile
from pathlib import Path

from support.lifecycle import DUE_DAYS, sweep
from support.samples import PIECE, write_checkpoint, write_model
from support.trees import age, contents


def test_pull_promote_move_and_rescue(site, run):
    other = os.environ.get("STAGE_NEXT_FOLDER", "/dev/shm")  # scripts/test --on sets it.
    folder = tempfile.TemporaryDirectory(prefix="stage-e2e-", dir=other)
    site.work = Path(site.cleanup.enter_context(folder)).resolve()
    model = write_model(site.work / "models/tiny", PIECE + 1234)
    saves = [write_checkpoint(run, step, PIECE + 1234) for step in (1, 2, 3)]
    age(saves[0], DUE_DAYS)
    expected = [contents(save) for save in saves[1:]]

    assert contents(site.pull("tiny")) == contents(model)
    assert site.latest(run) == saves[2]
    moved, packed = site.promote(saves[1], "--move"), site.promote(run, "--compress")
    site.run("track", run)

    assert sweep(site) == [("rescue", saves[0])]
    assert [contents(moved), contents(site.pull(packed))] == expected
    assert not saves[1].exists()
    site.run("verify", site.promoted / "ft/checkpoint-1")
