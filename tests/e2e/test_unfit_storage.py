"""Destinations that cannot keep the promises, such as mounted buckets."""

import pytest

from support.imitation import MOUNTPOINT_S3, mount_imitation
from support.lifecycle import DUE_DAYS, killed_at_rename, write_saves
from support.matrix import once
from support.samples import MIB, write_checkpoint, write_model
from support.trees import contents, names, stamps

pytestmark = [once, pytest.mark.system]


@pytest.fixture
def mount(site, spare, cleanup):
    """Mounts an imitation, and makes a folder of it the tier `work`."""

    def mount(*quirks, **options):
        (spare / "backing/work").mkdir(parents=True)
        mounting = mount_imitation(spare / "backing", spare / "bucket", quirks=quirks, **options)
        imitation = cleanup.enter_context(mounting)
        site.work = imitation.root / "work"
        return imitation

    return mount


def assert_refused(result, ability, imitation):
    assert f"its file system cannot {ability}" in result.err
    assert "'remotes'" in result.err
    assert "warning" not in result.err
    assert imitation.total().bytes_written < MIB


@pytest.mark.parametrize(
    ("quirk", "ability"),
    [
        ("no-rename", "rename a folder"),
        ("no-folder-rename", "rename a folder"),
        ("no-chmod", "set permissions"),
        ("fixed-modes", "keep a folder private"),
        ("no-fsync", "sync a file"),
        ("writes-in-sequence", "write a file out of order"),
        ("fsync-ends-writing", "write to a file after a sync"),
    ],
)
def test_a_move_is_refused_at_once_and_changes_nothing(site, run, mount, quirk, ability):
    bucket = mount(quirk)
    save = write_checkpoint(run, 1, MIB)
    before = stamps(run)

    result = site.run("promote", save, "--move", code=2)

    assert_refused(result, ability, bucket)
    assert result.out == ""
    assert names(site.work) == []
    assert stamps(run) == before


@pytest.mark.parametrize(
    "words",
    [
        ("pull", "scratch:tiny", "--to", "work"),
        ("promote", "scratch:tiny"),
        ("copy", "scratch:tiny", "work:deep/tiny", "--compress"),
        ("copy", "scratch:tiny/model.safetensors", "work:model.safetensors"),
        ("copy", "scratch:tiny", "{outside_the_tiers}"),
    ],
    ids=["pull", "promote", "packed", "lone-file", "no-tier"],
)
def test_nothing_is_left_in_a_bucket_that_cannot_delete(site, mount, words):
    bucket = mount(*MOUNTPOINT_S3)
    write_model(site.scratch / "tiny", MIB)

    result = site.run(
        *(word.format(outside_the_tiers=bucket.root / "a/b") for word in words), code=2
    )

    assert_refused(result, "rename a folder", bucket)
    assert contents(bucket.backing) == {"work": "folder"}


def test_a_state_folder_that_was_uploaded_vouches_for_nothing(site, mount):
    bucket = mount(*MOUNTPOINT_S3)
    (bucket.backing / "work/.stage/user-0/drafts").mkdir(parents=True)
    before = contents(bucket.backing)

    result = site.run("copy", write_model(site.scratch / "tiny", MIB), "work:tiny", code=2)

    assert_refused(result, "rename a folder", bucket)
    assert contents(bucket.backing) == before


def test_s3fs_is_known_by_its_name(site, mount):
    bucket = mount(subtype="s3fs")

    result = site.run("promote", write_model(site.scratch / "tiny", MIB), code=2)

    assert_refused(result, "rename a folder in one step", bucket)
    assert names(site.work) == []


def test_links_are_needed_only_by_a_source_that_has_some(site, mount):
    bucket = mount("no-links")
    source = write_model(site.scratch / "tiny", MIB)
    (source / "link").symlink_to("config.json")

    assert_refused(site.run("promote", source, code=2), "hold the symbolic link link", bucket)
    assert site.drafts() == []

    (source / "link").unlink()
    assert contents(site.promote(source)) == contents(source)


def test_a_rescue_to_a_bucket_fails_and_says_why(site, run, mount):
    mount(*MOUNTPOINT_S3)
    site.configure(tiers={"scratch": {"rescue_to": ["work"]}})
    (save,) = write_saves(run, 1, days=DUE_DAYS)
    site.run("track", run)

    result = site.run("sweep", code=None)

    assert result.code != 0
    assert "cannot rename a folder" in result.err
    assert names(site.work) == []
    assert save.exists()


def test_a_bucket_serves_as_a_source(site, mount):
    bucket = mount(*MOUNTPOINT_S3)
    source = write_model(bucket.backing / "work/tiny")

    assert contents(site.pull("work:tiny")) == contents(source)
    assert names(site.work) == ["tiny"]


def test_the_trial_of_a_killed_command_is_cleared_away(site, mount):
    mount()
    words = ("copy", write_model(site.scratch / "tiny"), "work:tiny")
    site.run(*words, engine="threads", wrapper=killed_at_rename(1), code=-9)
    assert [name.startswith(".stage-probe-") for name in names(site.work)] == [True]

    site.run(*words)

    assert names(site.work) == [".stage", "tiny"]


def test_other_data_that_is_given_the_name_of_such_a_trial_stays(site, mount):
    mount()
    source = write_model(site.scratch / "tiny")
    words = ("copy", source, "work:tiny")
    site.run(*words, engine="threads", wrapper=killed_at_rename(1), code=-9)
    [trial] = site.work.iterdir()
    write_model(trial / "thesis")

    site.run(*words)

    assert contents(trial / "thesis") == contents(source)
