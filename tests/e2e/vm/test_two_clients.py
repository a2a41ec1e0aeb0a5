"""Two mounts of one NFS export, each with its own caches, as two nodes have.

The second is bound over the first in a mount namespace, so that both nodes see the same paths.
"""

import os
from pathlib import Path

import pytest

from support.lifecycle import pull_unleased, sweep, trash_folder, write_data
from support.matrix import once_on_disk
from support.samples import write_checkpoint, write_model, write_random
from support.site import LONG_COPY_BYTES
from support.trees import contents, flip_byte, names
from support.waiting import wait_until

pytestmark = [pytest.mark.vm, once_on_disk]

FIRST, SECOND = (os.environ.get(name, "") for name in ("STAGE_TEST_FOLDER", "STAGE_SECOND_MOUNT"))
_ENTER = f'hostname node2 && mount --bind {SECOND} {FIRST} && cd "$PWD" && exec "$@"'
ON_NODE2 = {"wrapper": ("unshare", "--mount", "--uts", "sh", "-c", _ENTER, "sh")}


def on_node2(path):
    return Path(SECOND, path.relative_to(FIRST))


def hidden_files(folder):
    return list(folder.rglob(".nfs*"))


def test_a_source_that_the_other_node_rewrites_is_pulled_anew(site):
    source = write_data(site.work / "data")
    first = site.pull(source)
    assert site.pull(source) == first

    write_data(on_node2(source), seed=1)

    assert contents(site.pull(source)) == contents(on_node2(source))


def test_a_file_that_the_other_node_adds_is_pulled(site):
    source = write_data(site.work / "data")
    site.pull(source)

    write_random(on_node2(source) / "more.dat")

    assert contents(site.pull(source)) == contents(on_node2(source))


def test_a_source_that_the_other_node_creates_after_a_miss_is_found(site, model):
    site.run("pull", "work:models/late", code=3)

    source = write_model(on_node2(site.work) / "models/late")

    assert contents(site.pull("work:models/late")) == contents(source)


def test_latest_sees_the_other_nodes_new_checkpoint(site, run):
    assert write_checkpoint(run, 1) == site.latest(run)

    write_checkpoint(on_node2(run), 2)

    assert site.latest(run) == run / "checkpoint-2"


def test_latest_sees_a_run_that_the_other_node_began(site, run):
    assert site.run("latest", run, "--allow-none").out == ""

    write_checkpoint(on_node2(run), 1)

    assert site.latest(run, "--allow-none") == run / "checkpoint-1"


def test_an_item_of_the_other_node_is_not_copied_again(site, model):
    site.run("pull", model, "--dry-run")
    item = site.pull(model, **ON_NODE2)

    again = site.json("pull", model)

    assert (again["path"], again["bytes_copied"]) == (str(item), 0)


def test_an_item_that_the_other_node_removed_is_pulled_again(site, model):
    item = site.pull(model)
    site.run("rm", item, "--now", **ON_NODE2)

    assert site.pull(model) == item

    assert contents(on_node2(item)) == contents(model)


def test_pulls_on_both_nodes_at_once_print_one_whole_item(site, large_model):
    pulls = [site.start("pull", large_model, **node) for node in ({}, ON_NODE2) * 2]

    assert {pull.wait().path for pull in pulls} == {site.pulled / "large"}

    assert contents(site.pulled / "large") == contents(large_model)
    assert names(site.pulled) == ["large"]


def test_a_pull_that_stopped_on_one_node_resumes_on_the_other(site, large_model):
    first = site.start_midway("pull", large_model)
    first.send(15)
    first.wait(75)

    resumed = site.json("pull", large_model, **ON_NODE2)

    assert resumed["bytes_copied"] < resumed["bytes_total"]
    assert contents(on_node2(Path(resumed["path"]))) == contents(large_model)


@pytest.mark.parametrize("hold", ["pull", "pin"])
def test_the_other_nodes_hold_stops_an_eviction(site, hold):
    source = write_data(site.work / "data")
    item = pull_unleased(site, source)
    site.configure(tiers={"fast": {"budget": "1B"}})
    assert sweep(site, "--dry-run") == [("evict", item)]

    site.run(hold, source if hold == "pull" else item, **ON_NODE2)
    site.run("sweep", code=None)

    assert contents(on_node2(item)) == contents(source)


def test_a_source_that_the_other_node_has_rewritten_is_no_copy(site):
    source = write_data(site.work / "data")
    item = pull_unleased(site, source)
    expected = contents(item)
    site.configure(tiers={"fast": {"budget": "1B"}})
    assert sweep(site, "--dry-run") == [("evict", item)]

    write_data(on_node2(source), seed=1)
    site.run("sweep", code=None)

    assert contents(item) == expected


def test_a_tag_that_the_other_node_moves_is_followed(site, run):
    old, new = (site.promote(write_checkpoint(run, step)) for step in (1, 2))
    site.run("tag", old, "chat@prod")
    assert site.latest("chat@prod") == old

    site.run("tag", new, "chat@prod", **ON_NODE2)

    assert site.latest("chat@prod") == new


def test_a_deleted_file_that_is_still_open_is_no_part_of_a_source(site, model):
    expected = contents(model)
    with write_random(model / "old.dat").open("rb"):
        (model / "old.dat").unlink()
        assert hidden_files(model)

        assert contents(site.pull(model)) == expected


def test_an_item_that_a_job_has_open_can_be_repaired_and_deleted(site):
    item = site.pull(write_data(site.work / "data"))
    flip_byte(item / "data.dat")
    with (item / "data.dat").open("rb"):
        site.run("verify", item, "--repair")
        site.run("verify", item)
        site.run("rm", item, "--now")

        assert not item.exists()
        assert hidden_files(site.fast)

    wait_until(lambda: not hidden_files(site.fast), "the file is closed")
    site.run("sweep")
    assert names(trash_folder(site, site.fast)) == []


def test_a_source_that_the_other_node_deletes_midway_is_refused(site):
    source = write_random(site.work / "data/large.dat", LONG_COPY_BYTES).parent
    process = site.start_midway("pull", source)

    (on_node2(source) / "large.dat").unlink()
    on_node2(source).rmdir()

    assert "during the copy" in process.wait(4).err
    assert names(site.pulled) == []
