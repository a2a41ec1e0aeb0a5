"""`ls`."""

import os
import shutil

from support.matrix import once
from support.samples import write, write_files
from support.trees import age, files, flip_byte, total_bytes


def listed(site, *location):
    return {item["path"]: item for item in site.json("ls", *location)["items"]}


@once
def test_with_no_items_the_list_is_empty(site, model):
    assert site.run("ls").out == ""
    assert listed(site) == {}
    site.run("ls", site.work / "absent", code=3)


@once
def test_items_are_listed_with_size_and_copies(site, model):
    fast, scratch = str(site.pull(model)), str(site.pull(model, "--to", "scratch"))

    items = listed(site)

    assert {path: item["copies"] for path, item in items.items()} == {
        fast: [scratch],
        scratch: [fast],
    }
    assert (items[fast]["files"], items[fast]["bytes_total"]) == (2, total_bytes(model))
    for location in ("fast", "fast:pretrained_models", fast):
        assert list(listed(site, location)) == [fast]
    header, row = (line.split() for line in site.run("ls", "fast").lines)
    assert header == ["STATE", "SIZE", "OWNER", "COPIES", "LEFT", "ITEM"]
    assert [row[0], *row[-3:]] == ["complete", "1", "-", "fast:pretrained_models/tiny"]
    shutil.rmtree(scratch)
    assert [item["copies"] for item in listed(site).values()] == [[]]


@once
def test_the_state_follows_what_happens_to_an_item(site, model):
    item = site.pull(model)

    def state():
        return listed(site)[str(item)]["state"]

    assert state() == "complete"
    os.utime(item / "config.json")
    assert state() == "unverified"
    site.run("verify", item)
    assert state() == "complete"
    write(item / "notes.txt")
    assert state() == "complete"
    write(item / "adapter_config.json")
    assert state() == "edited"
    (item / "config.json").unlink()
    assert state() == "damaged"


@once
def test_an_item_that_failed_verify_is_not_left_unverified(site, model):
    item = site.pull(model)
    flip_byte(item / "model.safetensors")

    site.run("verify", item, code=4)

    assert listed(site)[str(item)]["state"] in ("edited", "damaged")


@once
def test_the_oldest_file_sets_the_days_left(site):
    item = site.pull(write_files(site.work / "data", "a.dat", "sub/b.dat"), "--to", "scratch")
    assert listed(site)[str(item)]["days_left"] in (39, 40)

    age(item / "sub/b.dat", days=29.5)
    os.utime(item / "a.dat")

    assert listed(site)[str(item)]["days_left"] == 10


def test_ls_reads_no_payload(lustre):
    item = lustre.pull(write_files(lustre.work / "data", "a.dat", "b.dat"))
    os.utime(item / "a.dat")
    lustre.imitation.reset_counts()

    assert list(listed(lustre)) == [str(item)]

    assert [lustre.imitation.counts(path).bytes_read for path in files(item).values()] == [0, 0]
