"""Full disks and exceeded quotas."""

import pytest

from support.matrix import once
from support.samples import MIB, PIECE, write_checkpoint, write_files, write_model
from support.site import LONG_COPY_BYTES
from support.trees import contents, names, stamps
from support.volumes import mount_tmpfs


@pytest.fixture
def shrink_fast(spare, cleanup):
    def shrink(site, options):
        site.fast = cleanup.enter_context(mount_tmpfs(spare / "fast", options))

    return shrink


def test_a_lack_of_room_is_found_before_the_first_byte(shrink_fast, lustre):
    shrink_fast(lustre, "size=6m")
    source = write_files(lustre.work / "data", "a.dat", "b.dat", size=PIECE)
    lustre.imitation.reset_counts()

    result = lustre.run("pull", source, code=5)

    assert result.out == ""
    assert str(lustre.fast) in result.err
    assert lustre.imitation.total(source).bytes_read == 0
    assert names(lustre.pulled) == lustre.drafts() == []
    lustre.run("pull", source, "--dry-run", code=5)


@once
@pytest.mark.system
def test_a_lack_of_inodes_is_no_room(shrink_fast, site):
    shrink_fast(site, "size=8m,nr_inodes=50")
    source = write_files(site.work / "data", *(f"{n}.dat" for n in range(60)))

    site.run("pull", source, code=5)

    assert names(site.pulled) == site.drafts() == []


@once
@pytest.mark.system
def test_or_source_prints_the_source_only_when_there_is_no_room(shrink_fast, site, model):
    shrink_fast(site, "size=1m")
    large = write_model(site.work / "large", 2 * MIB)

    result = site.run("pull", large, "--or-source")

    assert result.path == large
    assert "warning" in result.err
    assert site.pull(model, "--or-source") == site.pulled / "tiny"


@once
@pytest.mark.system
def test_holes_need_no_room(shrink_fast, site):
    shrink_fast(site, "size=1m")
    source = write_files(site.work / "data", "sparse.dat")
    with (source / "sparse.dat").open("r+b") as file:
        file.truncate(4 * PIECE)

    assert contents(site.pull(source)) == contents(source)


@once
@pytest.mark.system
def test_a_resume_needs_room_only_for_what_is_left(shrink_fast, site, large_model):
    shrink_fast(site, f"size={LONG_COPY_BYTES + MIB}")
    site.start_midway("pull", large_model).kill()

    assert contents(site.pull(large_model)) == contents(large_model)


@pytest.mark.parametrize("step", ["write", "fsync", "close", "create"])
def test_an_exceeded_quota_harms_nothing_and_a_rerun_completes(lustre, step):
    run = lustre.scratch / "ft"
    checkpoint = write_checkpoint(run, 200, 2 * PIECE)
    older = lustre.promote(write_checkpoint(run, 100))
    before = stamps(run), stamps(older)
    lustre.imitation.exceed_quota(step, after_bytes=PIECE, tier="work")

    result = lustre.run("promote", checkpoint, code=5)

    assert result.out == ""
    assert "quota" in result.err.lower()
    assert (stamps(run), stamps(older)) == before
    assert names(older.parent) == ["checkpoint-100"]
    assert lustre.drafts() == []
    lustre.imitation.lift_quota()
    item = lustre.promote(checkpoint)
    assert item == older.parent / "checkpoint-200"
    assert contents(item) == contents(checkpoint)


@pytest.mark.parametrize("step", ["fsync", "close"])
def test_a_quota_that_is_reached_late_in_a_copy_publishes_nothing(lustre, step):
    source = write_model(lustre.work / "large", LONG_COPY_BYTES)
    process = lustre.start_midway("pull", source)

    lustre.imitation.exceed_quota(step, tier="fast")

    assert process.wait(5).out == ""
    assert names(lustre.pulled) == []


def test_an_intact_item_is_served_when_the_quota_is_full(lustre):
    source = write_model(lustre.work / "tiny")
    item = lustre.pull(source)
    (source / "config.json").touch()
    lustre.imitation.exceed_quota("create")

    result = lustre.run("pull", source, env={"SLURM_JOB_ID": "7"})

    assert result.path == item
    assert "warning" in result.err
    lustre.run("verify", item)


def test_or_source_prints_the_source_when_the_quota_is_reached_on_the_way(lustre):
    source = write_model(lustre.work / "tiny", 2 * PIECE)
    lustre.imitation.exceed_quota("write", after_bytes=PIECE, tier="fast")

    assert lustre.pull(source, "--or-source") == source
    assert lustre.drafts() == []
