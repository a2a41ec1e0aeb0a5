"""A run keeps its pins, rules and copies when it, or a folder above it, gets another name."""

import shutil
import subprocess

import pytest

from support.lifecycle import DUE_DAYS, killed_at_rename, steps_in, sweep, user_records, write_saves
from support.matrix import once, once_on_disk, twice
from support.runs import write_adapter
from support.samples import write, write_checkpoint, write_json, write_model
from support.site import PROJECT
from support.trees import age, contents, names, stamps


def rename(folder, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    return folder.rename(to)


def move_across(folder, to):
    """What `mv` does between file systems: the same bytes and times in new files."""
    to.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-a", folder, to], check=True)
    shutil.rmtree(folder)
    return to


def leaving_a_link(move):
    def with_link(folder, to):
        folder.symlink_to(move(folder, to))
        return to

    return with_link


def move_files(folder, to):
    """Leaves the empty folders behind."""
    subprocess.run(["rsync", "-a", "--remove-source-files", f"{folder}/", to], check=True)
    return to


def write_experiment(run, *steps, seed):
    return [write_checkpoint(run, step, seed=seed) for step in steps]


each_way = pytest.mark.parametrize("move", [rename, move_across])


@twice
@each_way
@pytest.mark.parametrize("is_name_reused", [False, True])
def test_a_pin_goes_with_its_run(site, run, move, is_name_reused):
    first, _ = write_saves(run, 100, 200, days=2)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("pin", first)
    old = move(run, run.with_name("ft-old"))
    write_saves(old, 300, days=1)
    if is_name_reused:
        write_experiment(run, 100, 200, seed=7)

    site.run("sweep")
    site.run("sweep")

    assert steps_in(old) == [100, 300]
    site.run("unpin", old / first.name)
    site.run("sweep")
    assert steps_in(old) == [300]


@once
@pytest.mark.parametrize(
    "move",
    [rename, move_across, leaving_a_link(rename), leaving_a_link(move_across), move_files],
    ids=["rename", "across", "link", "across-link", "files"],
)
@pytest.mark.parametrize(
    ("command", "held"), [("pin", "paper/ft/checkpoint-100"), ("pin", "paper"), ("track", "paper")]
)
def test_what_holds_a_run_goes_with_it_when_the_folder_above_it_moves(
    site, run, move, command, held
):
    runs = run.parent
    write_saves(runs / "paper/ft", 100, 200, days=1)
    site.run("track", runs, "--keep-last", "1")
    site.run(command, runs / held)
    site.run("sweep")
    moved = move(runs / "paper", runs / "thesis")

    site.run("sweep", code=None)
    site.run("sweep", code=None)

    assert steps_in(moved / "ft") == [100, 200]


@once
def test_a_run_may_move_to_a_tracked_folder_of_another_tier(site, run):
    first, _ = write_saves(run, 100, 200, days=1)
    for folder in (run.parent, site.work / "runs"):
        site.run("track", folder, "--keep-last", "1")
    site.run("pin", first)
    moved = move_across(run, site.work / "runs/ft")

    site.run("sweep")
    site.run("sweep")

    assert steps_in(moved) == [100, 200]


@once
def test_a_lease_and_the_copies_outlast_a_link_at_the_old_name(site, run):
    write_saves(run, 100, days=DUE_DAYS)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("sweep")
    given = site.latest(run)
    write_saves(run, 200, days=DUE_DAYS - 1)
    leaving_a_link(rename)(run.parent, site.scratch / "project")

    site.run("sweep")

    assert given.exists()
    assert names(site.promoted) == ["ft"]


@once
def test_a_teammates_pin_goes_with_a_run_that_is_moved(team):
    ann, run = team.ann, team.ann.work / "runs/ft"
    write_saves(run, 100, 200)
    ann.own(run.parent, PROJECT)
    ann.run("track", run.parent, "--keep-last", "1")
    team.bob.run("pin", run)
    moved = move_across(run, run.with_name("old"))

    ann.run("sweep")
    ann.run("sweep")

    assert steps_in(moved) == [100, 200]


@once
def test_a_base_model_stays_when_its_run_is_renamed(site, run):
    base, _ = write_saves(run, 100, 200, days=1)
    adapter = write_adapter(run.with_name("lora"))
    settings = {"peft_type": "LORA", "base_model_name_or_path": str(base)}
    write_json(adapter / "adapter_config.json", settings)
    site.run("track", run.parent, "--keep-last", "1")
    old = rename(run, run.with_name("ft-old"))

    site.run("sweep")
    site.run("sweep")

    assert steps_in(old) == [100, 200]


@once
def test_results_are_not_rescued_again_after_a_rename(site, run):
    write_saves(run, 100)
    write(run / "train.log")
    write(run / "eval/scores.json")
    age(run, DUE_DAYS)
    site.run("track", run.parent)
    site.run("sweep")
    rename(run, run.with_name("ft-old"))

    assert sweep(site) == []


@once
def test_a_new_run_under_the_old_name_is_not_pinned(site, run):
    write_saves(run, 100, 200, days=2)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("pin", run)
    old = rename(run, run.with_name("ft-old"))
    write_experiment(run, 100, 200, seed=7)

    site.run("sweep")

    assert (steps_in(old), steps_in(run)) == ([100, 200], [200])


@once
def test_a_pin_still_covers_a_copy_whose_save_was_purged(site, run):
    first, _ = write_saves(run, 100, 200, days=DUE_DAYS)
    site.run("pin", first)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("sweep")
    shutil.rmtree(first)
    old = rename(run, run.with_name("ft-old"))
    write_saves(old, 300, days=DUE_DAYS - 1)

    site.run("sweep")

    assert steps_in(site.promoted / "ft") == [100, 300]
    assert "pinned" in site.run("rm", site.promoted / "ft" / first.name, code=2).err


@twice
@each_way
def test_the_copies_stay_the_runs(site, run, move):
    write_saves(run, 100, 200, days=DUE_DAYS)
    site.run("track", run.parent, "--keep-last", "2")
    site.run("sweep")
    old = move(run, run.with_name("ft-old"))

    assert sweep(site) == []

    rows = site.json("ls", old)["checkpoints"]
    assert [len(row["copies"]) for row in rows] == [1, 1]
    write_saves(old, 300, days=DUE_DAYS - 1)
    site.run("sweep")
    assert names(site.promoted) == ["ft"]
    assert steps_in(site.promoted / "ft") == [200, 300]
    assert site.run("latest", run, "--allow-none").out == ""


# With no save left, only a birth time or a real Lustre's inodes show that it is the same folder.
@once_on_disk
def test_latest_finds_the_copy_after_a_rename_that_no_sweep_has_seen(site, run):
    write_saves(run, 100, days=45)
    copy = site.promote(run)
    old = rename(run, site.scratch / "archive/2026/ft")
    shutil.rmtree(old / "checkpoint-100")

    assert site.latest(old) == copy


@twice
def test_rules_go_with_the_tracked_folder_when_a_folder_above_it_is_renamed(site):
    run = site.scratch / "paper/runs/ft"
    write_saves(run, 100, 200, days=DUE_DAYS)
    site.run("track", run.parent, "--keep-last", "1")
    rename(site.scratch / "paper", site.scratch / "thesis")

    site.run("sweep", env={"WORK": None, "SCRATCH": None, "FAST": None})

    assert steps_in(site.scratch / "thesis/runs/ft") == [200]
    assert steps_in(site.promoted / "ft") == [200]


@twice
@each_way
def test_a_run_that_is_exempt_from_the_rules_stays_so(site, run, move):
    write_saves(run, 100, 200, days=1)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("track", run)
    old = move(run, run.with_name("ft-old"))

    site.run("sweep")
    site.run("sweep")

    assert steps_in(old) == [100, 200]


@once
def test_the_models_of_one_folder_are_promoted_to_one_folder(site):
    first = write_model(site.scratch / "models/base", seed=1)
    age(first, days=20)
    copy = site.promote(first)
    twin = shutil.copytree(first, site.scratch / "others/base")

    assert site.promote(twin).parent.name == "others"
    assert site.promote(write_model(first.with_name("chat"), seed=2)).parent == copy.parent
    assert site.promote(first) == copy


@once_on_disk
def test_two_runs_may_swap_names(site, run):
    other = run.with_name("other")
    write_experiment(run, 100, 200, seed=1)
    write_experiment(other, 100, 200, seed=5)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("pin", run / "checkpoint-100")
    copies = site.promote(run), site.promote(other)
    spare = rename(run, run.with_name("spare"))
    rename(other, run)
    rename(spare, other)

    site.run("sweep")
    site.run("sweep")

    assert (steps_in(run), steps_in(other)) == ([200], [100, 200])
    assert (site.promote(other), site.promote(run)) == copies


@once
def test_a_run_that_leaves_the_tracked_folder_is_still_rescued_and_no_longer_pruned(site, run):
    write_saves(run, 100, 200, days=DUE_DAYS)
    site.run("track", run.parent, "--keep-last", "1")
    kept = rename(run, site.scratch / "keep/ft")

    site.run("sweep")

    assert steps_in(kept) == steps_in(site.promoted / "ft") == [100, 200]


@once_on_disk
def test_the_rules_that_came_with_a_run_end_with_it(site, run):
    write_saves(site.scratch / "trial", 100, days=2)
    site.run("track", site.scratch / "trial", "--keep-last", "1")
    site.run("track", run.parent, "--keep-last", "3")
    rename(site.scratch / "trial", run)
    site.run("sweep")
    shutil.rmtree(run)
    write_experiment(run, 10, 20, seed=7)

    site.run("sweep")

    assert steps_in(run) == [10, 20]


@once_on_disk
def test_a_run_that_the_purge_has_taken_goes_with_the_folder_above_it(site, run):
    write_saves(run, 100, days=45)
    copy = site.promote(run)
    shutil.rmtree(run)

    assert site.latest(rename(run.parent, site.scratch / "paper") / "ft") == copy


@once
def test_a_backup_is_not_pruned_by_the_rules_of_the_run_that_it_outlives(site, run):
    write_saves(run, 100, 200, days=1)
    site.run("track", run, "--keep-last", "1")
    backup = move_across(run, site.work / "backup/ft")

    site.run("ls", backup)
    site.run("sweep")
    site.run("sweep")

    assert steps_in(backup) == [100, 200]


@once
def test_a_copy_of_a_run_that_is_still_there_is_another_run(site, run):
    write_saves(run, 100, days=1)
    copy = site.promote(run)
    fork = shutil.copytree(run, run.with_name("fork"))

    assert site.promote(fork) == site.promoted / "fork/checkpoint-100"
    assert site.promote(run) == copy


@once_on_disk
def test_a_folder_that_gets_the_inode_of_a_deleted_one_does_not_get_its_rules(site, run):
    write_saves(run, 100, days=1)
    site.run("track", run, "--keep-last", "1")
    shutil.rmtree(run)
    other = run.with_name("other")
    write_experiment(other, 100, 200, seed=7)

    assert "has vanished" in site.run("sweep").err
    assert steps_in(other) == [100, 200]


@once_on_disk
def test_a_dry_run_plans_for_the_new_place_and_records_nothing(site, run):
    write_saves(run, 100, 200, 300, days=1)
    site.run("track", run, "--keep-last", "1")
    site.run("pin", run / "checkpoint-100")
    old = rename(run, run.with_name("ft-old"))
    before = stamps(user_records(site))

    plan = sweep(site, "--dry-run")

    assert stamps(user_records(site)) == before
    assert plan == sweep(site) == [("trash", old / "checkpoint-200")]


@once
def test_latest_finds_what_was_moved_into_a_folder_that_has_been_renamed(site, run):
    write_checkpoint(run, 100)
    item = site.promote(run, "--move")

    renamed = rename(item.parent, site.promoted / "best")

    assert site.latest(run) == renamed / item.name


@once
@each_way
def test_runs_in_a_work_that_has_moved_keep_their_pins_and_rules(site, move):
    first, *_ = write_saves(site.work / "runs/ft", 100, 200, 300)
    site.run("track", site.work / "runs", "--keep-last", "1")
    site.run("pin", first)
    site.promote(first.parent)
    site.work = move(site.work, site.root / "new-work")

    site.run("sweep")

    assert steps_in(site.work / "runs/ft") == [100, 300]
    assert site.json("ls", site.work / "runs/ft")["checkpoints"][-1]["copies"] == [
        str(site.promoted / "ft/checkpoint-300")
    ]
    assert site.run("sweep", "--quiet", env={"WORK": None, "SCRATCH": None}).err == ""


@once
def test_what_was_dropped_is_restored_into_the_renamed_run(site, run):
    write_saves(run, 100, 200, days=1)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("sweep")
    old = rename(run, run.with_name("ft-old"))
    write_experiment(run, 300, 400, seed=7)
    site.run("sweep")

    site.run("restore", old / "checkpoint-100")
    site.run("restore", run / "checkpoint-300")

    assert (steps_in(old), steps_in(run)) == ([100, 200], [300, 400])


@once_on_disk
def test_a_pinned_item_may_be_renamed(site):
    item = site.promote(write_model(site.scratch / "out"), "--to", "work:releases")
    site.run("pin", item)
    moved = rename(item, item.with_name("v1"))

    assert site.json("unpin", moved)["changed"]


@once_on_disk
@pytest.mark.parametrize("count", range(1, 10))
@pytest.mark.slow
def test_a_sweep_that_is_killed_while_it_records_a_rename_loses_nothing(site, run, count):
    first, *_ = write_saves(run, 100, 200, 300, days=DUE_DAYS)
    expected = contents(first)
    site.run("pin", first)
    site.run("track", run, "--keep-last", "2")
    site.run("sweep")
    old = rename(run, run.with_name("ft-old"))

    site.run("sweep", engine="threads", wrapper=killed_at_rename(count), code=None)
    age(write_checkpoint(old, 400), DUE_DAYS - 1)
    site.run("sweep")

    assert contents(old / first.name) == expected
    assert names(site.promoted) == ["ft"]
    assert steps_in(old) == steps_in(site.promoted / "ft") == [100, 300, 400]
