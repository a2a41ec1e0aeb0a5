"""A sweep rescues the items of a tier that ends to a lasting remote."""

import json
import shutil

import pytest

from support.lifecycle import actions, date_in, write_saves
from support.site import PROJECT
from support.trees import contents, mode, walk

NO_PROGRAMS = {"PATH": "/nowhere"}


@pytest.mark.parametrize("kind", ["mover", "s3"])
def test_an_item_is_sent_once_and_is_found_when_its_tier_is_gone(site, far):
    run = site.scratch / "runs/ft"
    (save,) = write_saves(run, 1, days=45)
    item = site.promote(run)
    original = contents(save)
    far.configure(lasting=True, **({"group": PROJECT} if far.kind == "mover" else {}))
    file = site.home / "config/stage/config.yaml"
    work = {"ends": date_in(5), "rescue_to": ["far"]}
    site.configure(**json.loads(file.read_text()), tiers={"work": work})
    copy = far.promoted / "ft/checkpoint-1"

    assert actions(far.json("sweep", "--dry-run", env=NO_PROGRAMS)) == [("rescue", item)]
    assert len(far.json("sweep", env=NO_PROGRAMS, code=1)["at_risk"]) == 1
    assert actions(far.json("sweep")) == [("rescue", item)]
    assert actions(far.json("sweep", env=NO_PROGRAMS)) == []

    assert contents(copy) == original
    assert far.kind == "s3" or all(mode(path) & 0o077 == 0 for path in walk(copy))
    assert str(item) not in [risk["path"] for risk in site.json("status")["at_risk"]]
    assert far.at(copy) in site.run("log", item).out
    shutil.rmtree(site.work)
    shutil.rmtree(run)
    assert far.at(copy) in site.run("pull", "checkpoint-1", code=3).err
    assert far.at(copy) in site.run("latest", run, "--allow-none", code=4).err
    far.run("promote", far.at(copy), "--to", "fast")
    assert contents(site.latest(run)) == original
