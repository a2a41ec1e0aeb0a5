"""What an NFS client does, on the imitation. Its backing folder is what other nodes see."""

import os
import shutil

import pytest

from support.imitation import NFS, mount_imitation
from support.lifecycle import pull_unleased, sweep, trash_folder, write_data
from support.samples import write_checkpoint, write_model, write_random
from support.site import LONG_COPY_BYTES
from support.trees import contents, flip_byte, names
from support.waiting import wait_until

pytestmark = pytest.mark.parametrize("engine", ["auto"])


@pytest.fixture
def nfs(make_lustre):
    return make_lustre(quirks=NFS)


def on_another_node(site, path):
    return site.imitation.backing / path.relative_to(site.root)


def hidden_files(folder):
    return list(folder.rglob(".nfs*"))


def test_a_change_on_another_node_is_seen_through_the_attribute_cache(make_lustre):
    site = make_lustre(quirks=NFS, cache_seconds=600)
    source = write_data(site.work / "data")
    first = site.pull(source)
    assert site.pull(source) == first

    write_data(on_another_node(site, source), seed=1)

    assert contents(site.pull(source)) == contents(on_another_node(site, source))


def test_a_source_that_another_node_has_rewritten_is_no_copy(make_lustre):
    site = make_lustre(quirks=NFS, cache_seconds=600)
    source = write_data(site.work / "data")
    item = pull_unleased(site, source)
    expected = contents(item)
    site.configure(tiers={"fast": {"budget": "1B"}})
    assert sweep(site, "--dry-run") == [("evict", item)]

    write_data(on_another_node(site, source), seed=1)
    site.run("sweep", code=None)

    assert contents(item) == expected


def test_a_hard_link_through_a_second_mount_is_no_copy(nfs, spare):
    source = write_data(nfs.work / "data")
    item = pull_unleased(nfs, source)
    link = on_another_node(nfs, source / "data.dat")
    link.unlink()
    os.link(on_another_node(nfs, item / "data.dat"), link)
    nfs.configure(tiers={"fast": {"budget": "1B"}})

    with mount_imitation(on_another_node(nfs, nfs.work), nfs.work):
        nfs.run("sweep", code=None)

    assert item.exists()


def test_requests_whose_replies_are_lost_have_happened(make_lustre):
    site = make_lustre(quirks=[*NFS, "loses-replies"])
    save = write_checkpoint(site.scratch / "runs/ft", 1)
    expected = contents(save)

    promoted = site.run("promote", save, "--move")
    others = [site.run(command, promoted.path) for command in ("pull", "rm", "restore", "verify")]

    assert [result.err for result in (promoted, *others) if "warning" in result.err] == []
    assert contents(promoted.path) == contents(others[0].path) == expected
    assert names(promoted.path.parent) == [save.name]
    assert not save.exists()


def test_a_deleted_file_that_is_still_open_is_no_part_of_a_source(nfs):
    source = write_model(nfs.work / "tiny")
    expected = contents(source)
    with write_random(source / "old.dat").open("rb"):
        (source / "old.dat").unlink()
        assert hidden_files(source)

        assert contents(nfs.pull(source)) == expected


def test_a_file_that_a_job_has_open_can_be_repaired(nfs):
    item = nfs.pull(write_data(nfs.work / "data"))
    flip_byte(item / "data.dat")
    with (item / "data.dat").open("rb"):
        nfs.run("verify", item, "--repair")

        assert hidden_files(item)
        nfs.run("verify", item)


def test_an_item_that_a_job_has_open_can_be_deleted(nfs):
    write_data(nfs.work / "data/sub")
    item = nfs.pull(nfs.work / "data")
    with (item / "sub/sub.dat").open("rb"):
        nfs.run("rm", item, "--now")
        nfs.run("sweep")

        assert not item.exists()
        assert hidden_files(nfs.fast)

    wait_until(lambda: not hidden_files(nfs.fast), "the file is closed")
    nfs.run("sweep")
    assert names(trash_folder(nfs, nfs.fast)) == []


def test_a_source_that_another_node_deletes_midway_has_gone_away(nfs):
    source = write_random(nfs.work / "data/large.dat", LONG_COPY_BYTES).parent
    process = nfs.start_midway("pull", source)

    shutil.rmtree(on_another_node(nfs, source))

    assert "disappeared during the copy" in process.wait(4).err
    assert names(nfs.pulled) == []
