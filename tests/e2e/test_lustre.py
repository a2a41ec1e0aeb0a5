"""What a real Lustre does with quotas, projects, layouts and times, as the imitation shows it."""

import os
import shlex
import subprocess
import sys

import pytest

from support import lfs
from support.lifecycle import (
    age_trash_folder,
    pull_unleased,
    steps_in,
    sweep,
    trash,
    write_data,
    write_program,
    write_saves,
)
from support.matrix import ENGINES
from support.samples import MIB, PIECE, write, write_files, write_model
from support.site import Site
from support.trees import contents, files, names, payload, total_bytes
from support.volumes import DiskImage

TIER_PROJECT, FOLDER_PROJECT = 4100, 4200
FREEING_SECONDS = 2
LAYOUT = "lustre.lov"

on_one_engine = pytest.mark.parametrize("engine", ENGINES[-1:])


def make_project(site, folder, project, **terms):
    folder.mkdir(parents=True, exist_ok=True)
    if site.imitation:
        site.imitation.set_project(folder, project)
        site.imitation.limit_project(project, **terms)
    else:
        subprocess.run(["chattr", "-p", str(project), "+P", folder], check=True)
    return folder


def use_lfs(site, **settings):
    """Has `lfs` asked about `fast`, and returns the variables with which the stand-in is found."""
    command = shlex.join([sys.executable, "-IS", lfs.__file__])
    program = write_program(site.home / "bin/lfs", f'exec {command} "$@"')
    site.configure(tiers={"fast": {"quota": "lfs", **settings}})
    return {"PATH": program.parent}


def write_many(folder, count):
    return write_files(folder, *(f"{folder.name}{number}.dat" for number in range(count)))


# Room that is freed late


@on_one_engine
@pytest.mark.parametrize("quota", ["none", "lfs"])
def test_a_pull_waits_for_the_bytes_that_its_eviction_frees(lustre, quota):
    env = use_lfs(lustre, quota=quota, budget="1G")
    first, second = (write_data(lustre.work / name, 5 * MIB) for name in "ab")
    pull_unleased(lustre, first)
    make_project(
        lustre, lustre.fast, TIER_PROJECT, max_bytes=9 * MIB, freeing_seconds=FREEING_SECONDS
    )

    item = lustre.pull(second, env=env)

    assert names(lustre.pulled) == ["b"]
    assert contents(item) == contents(second)


@on_one_engine
def test_a_pull_waits_for_the_files_that_its_eviction_frees(lustre):
    lustre.configure(tiers={"fast": {"budget": "1G"}})
    first, second = (write_many(lustre.work / name, 60) for name in "ab")
    pull_unleased(lustre, first)
    make_project(lustre, lustre.fast, TIER_PROJECT, max_files=115, freeing_seconds=FREEING_SECONDS)

    item = lustre.pull(second)

    assert names(lustre.pulled) == ["b"]
    assert contents(item) == contents(second)


# Layouts


def layouts_in(item):
    return {
        os.getxattr(path, LAYOUT) if LAYOUT in os.listxattr(path) else None
        for path in (item, *payload(item).values())
    }


@on_one_engine
@pytest.mark.parametrize("command", ["pull", "copy"])
def test_an_item_takes_the_layout_of_the_folder_that_it_goes_to(lustre, command):
    source = write_files(lustre.work / "data", "a.dat", "below/b.dat")
    os.setxattr(lustre.fast, LAYOUT, b"one stripe")
    lustre.pulled.mkdir()
    os.setxattr(lustre.pulled, LAYOUT, b"four stripes")
    destination = [lustre.pulled / "data"] if command == "copy" else []

    item = lustre.run(command, source, *destination).path

    assert layouts_in(item) == {b"four stripes"}


@on_one_engine
def test_a_layout_that_the_tier_gets_after_its_first_use_counts(lustre):
    lustre.pull(write_data(lustre.work / "first"))
    os.setxattr(lustre.fast, LAYOUT, b"four stripes")

    item = lustre.copy(write_data(lustre.work / "second"), lustre.fast / "new/second")

    assert layouts_in(item) == {b"four stripes"}


# Requests to every server


@on_one_engine
def test_a_longer_copy_makes_no_more_statfs_requests(lustre):
    sources = [write_data(lustre.work / name, 2 * PIECE) for name in ("first", "quick", "slow")]

    def requests_for(source, *flags):
        lustre.imitation.reset_counts()
        lustre.copy(source, lustre.fast / source.name, *flags)
        return lustre.imitation.traffic().statfs_requests

    requests_for(sources[0])  # The first command on a tier sets it up.
    quick = requests_for(sources[1])
    slow = requests_for(sources[2], "--bwlimit", "2M")

    assert slow <= quick


# A folder with a project of its own


@pytest.fixture(params=["imitation", "xfs"])
def site(request, make_lustre, program, engine, spare, cleanup):
    """Its `fast` and `scratch` are projects. XFS has real ids, also if the kernel has no quotas."""
    if request.param == "imitation":
        made = make_lustre()
    else:
        root = cleanup.enter_context(DiskImage(spare / "image", spare / "xfs").mounted())
        made = Site(program, engine, root, None, cleanup)
    make_project(made, made.fast, TIER_PROJECT)
    make_project(made, made.scratch, TIER_PROJECT + 1)
    return made


@on_one_engine
def test_a_pull_into_another_project_copies_its_data_once(site):
    source = write_data(site.work / "data", 2 * MIB)
    make_project(site, site.pulled, FOLDER_PROJECT)

    result = site.run("pull", source)

    assert "copied 2 MiB" in result.err
    if site.imitation:
        assert site.imitation.total().bytes_written < 2.5 * total_bytes(source)  # With the source.
    assert contents(result.path) == contents(source)
    assert lfs.project_of(result.path) == (FOLDER_PROJECT, True)
    assert site.drafts() == []


@on_one_engine
def test_a_pull_into_another_project_needs_no_room_for_its_data_in_the_tiers(lustre):
    source = write_data(lustre.work / "data", 2 * MIB)
    make_project(lustre, lustre.fast, TIER_PROJECT, max_bytes=MIB)
    make_project(lustre, lustre.pulled, FOLDER_PROJECT, max_bytes=4 * MIB)

    assert contents(lustre.pull(source)) == contents(source)


@on_one_engine
def test_an_item_in_another_project_is_trashed_and_restored(site):
    source = write_data(site.work / "data")
    item = site.copy(source, make_project(site, site.fast / "own", FOLDER_PROJECT) / "data")

    site.run("rm", item)

    assert not item.exists()
    assert lfs.project_of(trash(site)[item]) == (FOLDER_PROJECT, True)
    site.run("restore", item)
    assert contents(item) == contents(source)
    assert trash(site) == {}


@on_one_engine
@pytest.mark.parametrize("site", ["xfs"], indirect=True)
def test_the_trash_of_a_project_is_found_again_after_its_folder_is_renamed(site):
    """A rename is trusted by a birth time, or on a real Lustre. The imitation gives neither."""
    source = write_data(site.work / "data")
    (site.fast / "team").mkdir()
    folder = make_project(site, site.fast / "team/own", FOLDER_PROJECT)
    site.run("rm", site.copy(source, folder / "data"))

    renamed = folder.parent.rename(site.fast / "renamed") / "own"
    site.run("sweep")
    site.run("restore", renamed / "data")

    assert contents(renamed / "data") == contents(source)


@on_one_engine
def test_a_sweep_trashes_in_another_project_and_empties_that_trash_in_time(site, run):
    make_project(site, run.parent, FOLDER_PROJECT)
    dropped, _ = write_saves(run, 1, 2, days=1)
    site.run("track", run, "--keep-last", "1")

    sweep(site)

    assert steps_in(run) == [2]
    age_trash_folder(trash(site)[dropped].parent, days=30)
    sweep(site)
    assert trash(site) == {}


@on_one_engine
def test_a_checkpoint_is_moved_out_of_another_project(site, run):
    make_project(site, run.parent, FOLDER_PROJECT)
    checkpoint, _ = write_saves(run, 1, 2, days=1)
    before = contents(checkpoint)

    item = site.promote(checkpoint, "--move")

    assert contents(item) == before
    assert steps_in(run) == [2]


# What a project's quota is called


def status_of_fast(site, env):
    (line,) = (line for line in site.run("status", env=env).lines if line.startswith("fast "))
    return line


@on_one_engine
def test_status_names_a_project_quota_and_shows_its_limit_on_files(lustre):
    env = use_lfs(lustre)
    write_data(lustre.fast / "not-ours", MIB)
    make_project(lustre, lustre.fast, TIER_PROJECT, max_bytes=3 * MIB, max_files=500)

    line = status_of_fast(lustre, env)

    assert "1 MiB of 3 MiB (lfs project)" in line
    assert "3 of 500" in line


@on_one_engine
def test_status_shows_a_use_over_the_limit_as_it_is(lustre):
    env = use_lfs(lustre)
    write_data(lustre.fast / "not-ours", 4 * MIB)
    make_project(lustre, lustre.fast, TIER_PROJECT, max_bytes=3 * MIB)

    line = status_of_fast(lustre, env)

    assert "133%" in line
    assert "4 MiB of 3 MiB (lfs project)" in line


@on_one_engine
@pytest.mark.parametrize("limit", [{"max_bytes": MIB}, {"max_files": 30}], ids=["bytes", "files"])
def test_a_refusal_names_the_project_quota(lustre, limit):
    env = use_lfs(lustre)
    source = write_many(write_data(lustre.work / "data", 2 * MIB), 40)
    make_project(lustre, lustre.fast, TIER_PROJECT, **limit)

    result = lustre.run("pull", source, env=env, code=5)

    assert "lfs project" in result.err
    assert "disk" not in result.err


# Preallocation


def test_a_pull_that_just_fits_its_quota_succeeds(make_lustre):
    site = make_lustre(hollow_fallocate=True)
    source = write_data(site.work / "data", 20 * MIB)
    make_project(site, site.fast, TIER_PROJECT, max_bytes=24 * MIB)

    assert contents(site.pull(source)) == contents(source)


# Inode numbers


def test_wide_inode_numbers_make_no_sound_file_look_changed(make_lustre):
    site = make_lustre(wide_inodes=True)
    source = write_many(site.work / "data", 30)

    item = site.pull(source, "--verify")

    site.run("verify", item)
    assert contents(item) == contents(source)


# Times in whole seconds


def second_now(site):
    """By the file system's clock, which can be a little behind that of a process."""
    return write(site.outside / "now").stat().st_mtime


@on_one_engine
def test_the_last_files_of_a_pull_are_dated_before_the_second_of_their_writing(lustre):
    # A pull that runs into the next second shows nothing, so there are several attempts.
    sources = [write_model(lustre.work / f"model{seed}", seed=seed) for seed in range(6)]

    def is_backdated(source):
        start = second_now(lustre)
        item = lustre.pull(source)
        return all(path.stat().st_mtime < start for path in files(item).values())

    assert any(is_backdated(source) for source in sources)


def test_a_second_pull_at_once_reads_no_payload(lustre):
    source = write_model(lustre.work / "model", MIB)
    item = lustre.pull(source)
    lustre.imitation.reset_counts()

    assert lustre.pull(source) == item

    for path in (*files(source).values(), *files(item).values()):
        assert lustre.imitation.counts(path).bytes_read == 0, path


def test_an_edit_of_the_same_size_just_after_a_pull_is_noticed(lustre):
    source = write_data(lustre.work / "data")
    (file,) = files(lustre.pull(source)).values()

    with file.open("r+b") as edited:
        edited.write(b"other bytes")

    assert contents(lustre.pull(source)) == contents(source)


# Reads in flight


@pytest.fixture
def most_reads_in_flight(make_lustre, engine):
    """Pulls one large file from slow storage into memory, and counts in reads of a piece."""
    # The kernel sends the mebibytes of a ring's read all at once, and those of a thread's in turn.
    requests = PIECE // MIB
    at_once, in_turn = (requests, 1) if engine == "uring" else (1, requests)

    def pull(*flags, pieces, read_seconds):
        site = make_lustre(mib_seconds=read_seconds / in_turn)
        site.fast = site.root.parent / "memory"
        site.fast.mkdir()
        with write(site.imitation.backing / "work/data/large.dat").open("wb") as file:
            file.writelines([os.urandom(PIECE)] * pieces)
        site.pull(site.work / "data", *flags)
        return site.imitation.traffic().most_reads_at_once / at_once

    return pull


def test_few_jobs_keep_few_reads_in_flight(most_reads_in_flight):
    assert 2 < most_reads_in_flight("--jobs", "4", pieces=12, read_seconds=0.2) <= 4


def test_many_jobs_put_many_reads_in_flight(most_reads_in_flight):
    assert 32 < most_reads_in_flight("--jobs", "64", pieces=64, read_seconds=4) <= 64


@on_one_engine
def test_the_reads_in_flight_grow_on_slow_storage(most_reads_in_flight):
    assert most_reads_in_flight(pieces=192, read_seconds=0.6) > 32
